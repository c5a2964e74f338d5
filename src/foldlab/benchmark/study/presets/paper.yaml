# The 15 runs of NanoFold's Table 8. The paper's experiments serve 192 main and 64 extra rows where the track
# serves 192 in all, so these runs are off-track, as the paper's were.
track: limited
recipe: af2-medium
seeds: [0]
set:
  data.msa_depth: 256
  model.msa.clusters: 192

runs:
  medium-default: {}
  tiny-default:
    recipe: af2-tiny
  fape-batchwise-90:
    set: {loss.clamp: batchwise}
  fape-soft-90:
    set: {loss.clamp: soft}
  fape-samplewise-90:
    set: {loss.clamp: samplewise}
  fape-samplewise-50:
    set: {loss.clamp: samplewise, loss.clamp_probability: 0.5}
  fape-unclamped:
    set: {loss.clamp: unclamped}
  fape-unclamp-at-fine-tuning:
    set: {loss.clamp: until_fine_tuning}
  one-cycle:
    set: {model.cycles: 1, model.recycling: fixed}
  sampled-4-cycles:
    set: {model.cycles: 4}
  sampled-6-cycles:
    set: {model.cycles: 6}
  sampled-8-cycles:
    set: {model.cycles: 8}
  fixed-4-cycles:
    set: {model.cycles: 4, model.recycling: fixed}
  no-fine-tuning:
    set: {schedule.fine_tuning: false}
  fixed-4-unclamped-no-fine-tuning:
    recipe: af2-best
