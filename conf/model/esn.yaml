# The original echo state network: a dense input matrix on the raw signal.
name: esn
input_density: 1.0
search_space:
  units: {low: 2, high: 15, integer: true}
  spectral_radius: {low: 0.0, high: 1.5}
  leak_rate: {low: 0.0, high: 1.0}
# Its fit is quick, so fewer candidates keep a search within three fits.
search_budget: {universes: 12, iterations: 6}
