# Tan et al. 2022, as aeon has it. Needs the peers extra.
name: multirocket
estimator:
  _target_: aeon.classification.convolution_based.MultiRocketClassifier
