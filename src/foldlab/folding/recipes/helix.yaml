# The no-learning floor: one long ideal helix.
submission:
  module: foldlab.folding.floors
model:
  phi: -63
  psi: -42
