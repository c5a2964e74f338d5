# Do NanoFold's findings hold at a laptop's scale? About two hours of one core: see docs/findings.md.
# Short crops and few rows buy three times the steps, which a model this young needs more.
track: laptop
recipe: af2-tiny
samples: 8000
seeds: [0, 1, 2]
set:
  data.crop_size: 64
  data.msa_depth: 32
  data.batch_size: 8
  train.validations: 2

runs:
  default: {}
  unclamped:
    set: {loss.clamp: unclamped}
  four-cycles:
    set: {model.cycles: 4, model.recycling: fixed}
  no-fine-tuning:
    set: {schedule.fine_tuning: false}
  combined:
    set: {model.cycles: 4, model.recycling: fixed, loss.clamp: unclamped, schedule.fine_tuning: false}
