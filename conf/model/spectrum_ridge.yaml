name: spectrum_ridge
bias: true
search_space:
  ridge: {low: 1.0e-1, high: 1.0e+6, log: true}
search_budget: {universes: 6, iterations: 4}
