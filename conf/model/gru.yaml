name: gru
cell: gru
search_space:
  learning_rate: {low: 1.0e-3, high: 2.0e-2, log: true}
  batch_size: {low: 16, high: 128, integer: true, log: true}
search_budget: {universes: 8, iterations: 5, epochs: 5}
