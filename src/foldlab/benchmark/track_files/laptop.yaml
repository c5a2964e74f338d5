# What can be learnt on two cores in half an hour?
name: laptop
samples: 16000
crop_size: 128
rank_by: foldscore_auc
