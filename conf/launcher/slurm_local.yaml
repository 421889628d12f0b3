# @package _global_
# Slurm's launcher on this machine, to try a sweep first. It starts all of the jobs at once.
defaults:
  - override /hydra/launcher: submitit_local

hydra:
  launcher:
    timeout_min: 240
