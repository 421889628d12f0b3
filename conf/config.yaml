# `esnfault train --cfg job` prints every setting. Those of data, split, search and model take their
# defaults from the Python classes that use them, through the `builtin` groups.
defaults:
  - builtin: settings
  - optional builtin/model@model: ${model}
  - _self_
  - data: simulated
  - model: multiview_esn
  - split: auto
  - search: none
  - trainer: default
  - launcher: local
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
device: auto
threads: null # of torch on the CPU; by default the cores, shared out between parallel jobs
refit: true # after scoring, fit the saved model on all the data
out: null # by default a new folder under runs/
overwrite: false
validate: null # also score on validation data; by default if a sweeper or a callback reads it

cache:
  path: null # a sweep keeps one in its own folder while it runs
  max_gb: 2.0

# What `esnfault compare` runs; an experiment fills it in.
compare:
  rows: {}
  data: {} # for each of several data sets, the overrides that choose it
  seeds: [0]
  redraw_split: false
  sweeps: {}
  estimate: false

hydra:
  run:
    dir: ${out}
  sweep:
    dir: ${out}
    subdir: ${hydra.job.num}
  output_subdir: null
  job:
    name: esnfault
    config:
      override_dirname:
        exclude_keys: [out]
