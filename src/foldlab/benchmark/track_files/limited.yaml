# Which methods learn fastest? (NanoFold, Table 2)
name: limited
samples: 240000
rank_by: foldscore_auc
