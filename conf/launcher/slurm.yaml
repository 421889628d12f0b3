# @package _global_
# Each job is a task of a Slurm array. Needs the slurm extra, and `out` on a shared file system.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    timeout_min: 240
    cpus_per_task: 4
    mem_gb: 16
    array_parallelism: 32
