# Options of Lightning's Trainer, for the networks. Null follows `device` or Lightning's default.
accelerator: null
devices: 1
num_nodes: 1
strategy: auto
precision: 32-true
logger: csv
max_time: null
gradient_clip_val: null
deterministic: null
# `callbacks` and `logger` also take Lightning's own objects, each written as {_target_: ...}.
