# The default model. `esnfault train --cfg job` lists every setting.
name: multiview_esn
search_space:
  gamma: {low: 0.03, high: 2.0, log: true}
  kernel_ridge: {low: 1.0e-3, high: 1.0, log: true}
search_budget: {universes: 4, iterations: 2}
