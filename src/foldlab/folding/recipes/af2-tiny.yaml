# NanoFold's "tiny AF2 default" (Table 8).
submission:
  module: foldlab.folding.af2
model:
  profile: tiny
  cycles: 1
