# Do gains persist with more optimization? (NanoFold, Table 2)
name: research_large
samples: 960000
rank_by: foldscore_auc
