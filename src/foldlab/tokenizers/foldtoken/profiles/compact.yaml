# Anchored tokens, and the recipe of the shipped weights.
model:
  start: anchors
  rounds: [chain, contacts, contacts, chain]
  window_width: 96
  width: 64
  edge_width: 32
  heads: 4
  points: 4
  depth: 2
  radial_bases: 8
  contact_bases: 12
  neighbours: 20
  encoder_layers: 3
training:
  epochs: 10
  batch_size: 16
  micro_batch_size: 8
  min_crop: 96
  max_crop: 384
  optimizer: muon
  lr: 0.003
  weight_decay: 0.02
  temperatures: [[0, 0.2]]
