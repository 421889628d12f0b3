# @package _global_
# Every model, on a budget that suits a laptop.
compare:
  seeds: [0, 1]
  rows:
    multiview_esn:
    deep_esn:
    deep_esn + imvo: {model: deep_esn, overrides: [search=imvo]}
    esn:
    spectrum_ridge:
    ss_elm:
    elm:
    cnn: {overrides: [model.epochs=15]}
    cnn_bn: {overrides: [model.epochs=15]}
    lstm: {overrides: [model.epochs=40]}
    gru: {overrides: [model.epochs=25]}
    wdcnn: {overrides: [model.epochs=40]}
    dbn: {overrides: [model.epochs=25]}
