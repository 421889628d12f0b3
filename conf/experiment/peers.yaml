# @package _global_
# The default model beside general classifiers of time series. Needs the peers extra.
compare:
  rows:
    multiview_esn:
    minirocket:
    multirocket:
    quant:
