# NanoFold's best run, "fixed4 + unclamped + no FT" (Table 8).
submission:
  module: foldlab.folding.af2
model:
  profile: medium
  cycles: 4
  recycling: fixed
loss:
  clamp: unclamped
schedule:
  fine_tuning: false
