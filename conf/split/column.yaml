name: column
