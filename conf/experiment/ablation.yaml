# @package _global_
# The deep ESN without each of its parts, and tuned by each search.
data:
  start: aligned # the paper's cycles all begin at one crank angle
compare:
  seeds: [0, 1, 2]
  rows:
    deep_esn:
    no fixed layers: {model: deep_esn, overrides: [model.without=fixed_conv]}
    no autoencoder: {model: deep_esn, overrides: [model.without=autoencoder]}
    no reservoir: {model: deep_esn, overrides: [model.without=reservoir]}
    dense input matrix: {model: deep_esn, overrides: [model.input_density=1]}
    no ridge: {model: deep_esn, overrides: [model.ridge=0]}
    improved MVO: {model: deep_esn, overrides: [search=imvo]}
    original MVO: {model: deep_esn, overrides: [search=mvo]}
    random search: {model: deep_esn, overrides: [search=random]}
