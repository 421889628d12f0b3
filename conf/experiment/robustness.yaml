# @package _global_
# Accuracy against noise, against the size of the training set, and at each unseen condition.
compare:
  rows:
    multiview_esn:
    deep_esn:
    spectrum_ridge:
    ss_elm:
  sweeps:
    noise: {setting: data.snr_db, values: [null, 10, 5, 0, -5]}
    training size: {setting: split.train_share, values: [0.05, 0.1, 0.25, 0.5, 1.0]}
    unseen condition: {setting: split.condition, values: each}
