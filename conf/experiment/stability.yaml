# @package _global_
# Table 6 of Li et al. 2022: ten random splits. `reported` is the paper's accuracy.
defaults:
  - override /split: random

data:
  start: aligned # the paper's cycles all begin at one crank angle
compare:
  seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
  redraw_split: true
  rows:
    deep_esn + imvo:
      model: deep_esn
      overrides: [search=imvo]
      reported: 93.20
      reported_runs: [93.10, 93.70, 92.92, 93.89, 93.24, 92.78, 92.87, 93.06, 93.10, 93.38]
