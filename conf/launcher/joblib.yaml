# @package _global_
# Jobs run side by side on this machine. Needs the joblib extra.
defaults:
  - override /hydra/launcher: joblib

hydra:
  launcher:
    n_jobs: 2
    batch_size: 1
