# NanoFold's "medium AF2 default" (Table 8).
submission:
  module: foldlab.folding.af2
model:
  profile: medium
  cycles: 2
