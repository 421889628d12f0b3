# Li et al. 2022. `esnfault train model=deep_esn --cfg job` lists every setting.
name: deep_esn
symmetric: true
floor: 0.01
search_space:
  units: {low: 2, high: 15, integer: true}
  spectral_radius: {low: 0.0, high: 1.5}
  leak_rate: {low: 0.0, high: 1.0}
search_budget: {universes: 20, iterations: 20}
