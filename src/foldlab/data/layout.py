"""A data set's folder. It stands apart from the store, so that recognising one does not load PyArrow."""

from foldlab.base.folders import FolderFormat
from foldlab.base.resuming import JOURNAL

DATA_SET = FolderFormat(
    "data set", 1, "dataset.json", ("index.arrow", "features/#.arrow", "labels/#.arrow", "ledger.tsv", JOURNAL)
)
