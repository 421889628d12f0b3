# Zhang et al. 2017.
name: wdcnn
search_space:
  learning_rate: {low: 3.0e-4, high: 1.0e-2, log: true}
  batch_size: {low: 16, high: 128, integer: true, log: true}
search_budget: {universes: 8, iterations: 5, epochs: 5}
