# The no-learning floor: an ideal extended chain.
submission:
  module: foldlab.folding.floors
model:
  phi: -120
  psi: 130
