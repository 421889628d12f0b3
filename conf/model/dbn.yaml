name: dbn
search_space:
  learning_rate: {low: 1.0e-4, high: 3.0e-3, log: true}
  batch_size: {low: 16, high: 128, integer: true, log: true}
  momentum: {low: 0.5, high: 0.95}
search_budget: {universes: 8, iterations: 5, epochs: 5}
