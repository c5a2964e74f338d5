# Each run is trained once for each seed. Paths are relative to this file.
track: laptop
recipe: af2-tiny
seeds: [0, 1, 2]

runs:
  default: {}
  unclamped:
    set: {loss.clamp: unclamped}

# Or every combination of some settings, for each run:
# grid:
#   optim.lr: [0.001, 0.003]
