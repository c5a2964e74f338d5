# The recipe of the shipped weights.
model:
  width: 64
  edge_width: 32
  heads: 4
  points: 4
  depth: 2
  radial_bases: 8
  contact_bases: 12
  neighbours: 20
  encoder_layers: 3
  decoder_layers: 4
  dropped_layers: 1  # It takes a quarter of the time to remove 2% of the error.
  adapter_width: 64
  adapter_depth: 3
  start: steps
  window_width: 128
  search_penalty: 5
training:
  epochs: 5
  batch_size: 8
  micro_batch_size: 4
  min_crop: 96
  max_crop: 384
  optimizer: muon
  lr: 0.007
  weight_decay: 0.02
  temperatures: [[0, 1.0e-5]]
  diversity_weight: 0
