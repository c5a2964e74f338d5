# `quick` for the `limited` track, which has fifteen times the laptop's samples.
submission:
  module: foldlab.folding.quick.hooks
model:
  single: 160
  pair: 96
  head: 128
  triangle_width: 32
  single_blocks: 4
  pair_blocks: 12
  triangles: 6
optim:
  lr: 0.004
