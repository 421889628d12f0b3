# Dempster et al. 2021, as aeon has it. Needs the peers extra.
name: minirocket
estimator:
  _target_: aeon.classification.convolution_based.MiniRocketClassifier
