# What is the best final performance on fixed data? (NanoFold, Table 2)
name: unlimited
samples: null
seed: null
crop_size: null
msa_depth: null
max_parameters: null
rank_by: foldscore
