# The track sets the seed, the crop, the alignment depth and the budget. The hooks get all of this as `cfg`.
submission:
  path: submission.py

model:
  width: 64
  layers: 4

optim:
  lr: 3.0e-3
  grad_clip_norm: 1.0
