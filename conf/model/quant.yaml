# Dempster et al. 2024, as aeon has it. Needs the peers extra.
name: quant
estimator:
  _target_: aeon.classification.interval_based.QUANTClassifier
