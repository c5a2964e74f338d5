# Folds on a laptop: see docs/quick.md.
submission:
  module: foldlab.folding.quick.hooks
