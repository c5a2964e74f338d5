# FoldToken4 as published: 8 + 8 layers of width 128, decoding from no structure. The paper trains it on 8 A100s.
model:
  width: 128
  edge_width: 128
  neighbours: 30
  encoder_layers: 8
  decoder_layers: 8
  start: nothing
training:
  epochs: 60
  batch_size: 8
  lr: 0.001
  min_crop: 5
  max_crop: 1024
