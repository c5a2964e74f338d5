"""A data set's folder. It stands apart from the store, so that recognising one does not load PyArrow."""

from typing import NotRequired, TypedDict

from foldlab.base.output.formats import FolderFormat, Summary
from foldlab.base.workers.resuming import JOURNAL


class Provenance(TypedDict, total=False):
    """Where a data set's chains came from. The counts are by the ledger's reasons."""

    gates: dict[str, float]
    excluded: dict[str, int]
    single_sequence: dict[str, int]
    remarks: dict[str, int]
    unused_files: dict[str, int]
    alignment_rows_dropped: int
    chains_with_impossible_atoms: list[str]


class DatasetSummary(Summary, Provenance):
    chains: int
    residues: int
    fingerprint: str
    """A hash of every chain's arrays."""
    index_sha256: NotRequired[str]


DATA_SET = FolderFormat[DatasetSummary](
    "data set", 1, "dataset.json", ("index.arrow", "features/#.arrow", "labels/#.arrow", "ledger.tsv", JOURNAL)
)
