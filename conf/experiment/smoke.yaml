# @package _global_
# Every model, tiny. It shows that everything runs, not how good anything is.
data:
  cycles: 2
compare:
  rows:
    multiview_esn:
    deep_esn:
    deep_esn + imvo: {model: deep_esn, overrides: [search=imvo, search.universes=6, search.iterations=4]}
    esn:
    spectrum_ridge:
    ss_elm:
    elm:
    cnn: &brief {overrides: [model.epochs=2]}
    cnn_bn: *brief
    lstm: *brief
    gru: *brief
    wdcnn: *brief
    dbn: {overrides: [model.epochs=2, model.pretrain_epochs=1]}
