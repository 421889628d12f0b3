# @package _global_
# Table 5 of Li et al. 2022 as published, meant for a GPU. `reported` is the paper's accuracy.
defaults:
  - override /split: random

data:
  start: aligned # the paper's cycles all begin at one crank angle
compare:
  estimate: true
  rows:
    deep_esn + imvo:
      model: deep_esn
      overrides: &full_search [search=imvo, search.universes=500, search.iterations=500]
      reported: 93.10
    esn + imvo: {model: esn, overrides: *full_search, reported: 23.01}
    dbn + imvo: {model: dbn, overrides: &network [search=imvo, model.epochs=500], reported: 12.50}
    lstm + imvo: {model: lstm, overrides: *network, reported: 65.28}
    gru + imvo: {model: gru, overrides: *network, reported: 78.56}
    cnn + imvo: {model: cnn, overrides: *network, reported: 12.50}
    cnn_bn + imvo: {model: cnn_bn, overrides: *network, reported: 86.90}
    deep_esn: {reported: 90.65}
