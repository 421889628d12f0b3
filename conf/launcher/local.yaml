# Jobs run one after another, in this process.
