# The recipe of quick-1.safetensors, for the `unlimited` track. `make quick` trains it again.
submission:
  module: foldlab.folding.quick.hooks
data:
  crop_size: 160
train:
  samples: 40000
model:
  single: 96
  pair: 48
  head: 64
  triangle_width: 16
  single_blocks: 3
  pair_blocks: 6
  triangles: 3
optim:
  lr: 0.006
descent:
  starts: 6
  steps: 250
  likelihood: 0.04
  closeness: 1
  clash: 60
