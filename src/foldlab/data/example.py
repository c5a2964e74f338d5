"""One stored chain: its description, and the official feature and label arrays."""

import hashlib
from dataclasses import dataclass

import numpy as np

from foldlab.base.files.arrays import Arrays
from foldlab.data.alignments import Alignment
from foldlab.structure.residues import CA

FEATURES = {
    "aatype": (np.int32, "L"),
    "msa": (np.int32, "NL"),
    "deletions": (np.int32, "NL"),
    "residue_index": (np.int32, "L"),
    "between_segment_residues": (np.int32, "L"),
    "projection_seq_identity": (np.float32, ""),
    "projection_alignment_coverage": (np.float32, ""),
    "projection_aligned_fraction": (np.float32, ""),
    "projection_valid_ca_count": (np.int32, ""),
}
LABELS = {
    "atom14_positions": (np.float32, "LAX"),
    "atom14_mask": (np.bool_, "LA"),
    "resolution": (np.float32, ""),
}
"""Each stored array's type and axes: L residues, N alignment rows, A the 14 atoms, X the 3 coordinates."""


@dataclass(frozen=True)
class ChainInfo:
    """What a split needs to know of a chain."""

    id: str
    entry: str
    sequence: str
    resolution: float | None = None
    date: str | None = None
    secondary_class: str | None = None
    """Measured on the coordinates, where there are any."""


@dataclass(frozen=True, eq=False)
class Example:
    info: ChainInfo
    features: Arrays
    labels: Arrays


def known_resolution(stated: float) -> float | None:
    """The official files write 0 or 999 for none."""
    return stated if 0 < stated < 999 else None


def chain_stem(chain_id: str) -> str:
    """The official file name of a chain, which survives a file system that ignores case."""
    return f"chain_{chain_id.encode().hex()}"


def id_of_stem(stem: str) -> str | None:
    """The reverse of `chain_stem`; None for any other name."""
    try:
        return bytes.fromhex(stem.removeprefix("chain_")).decode() if stem.startswith("chain_") else None
    except ValueError:
        return None


def alignment_features(alignment: Alignment) -> Arrays:
    """What a model reads."""
    length = alignment.msa.shape[1]
    return {
        "aatype": alignment.msa[0],
        "msa": alignment.msa,
        "deletions": alignment.deletions,
        "residue_index": np.arange(length),
        "between_segment_residues": np.zeros(length, np.int32),
    }


def with_templates(features: Arrays) -> Arrays:
    """Adds the empty template arrays of the official schema."""
    length = len(features["aatype"])
    return features | {
        "template_aatype": np.zeros((0, length), np.int32),
        "template_ca_coords": np.zeros((0, length, 3), np.float32),
        "template_ca_mask": np.zeros((0, length), bool),
    }


def with_ca(labels: Arrays) -> Arrays:
    """Adds the official copies of the CA slot."""
    return {"ca_coords": labels["atom14_positions"][:, CA], "ca_mask": labels["atom14_mask"][:, CA]} | labels


def content_hash(arrays: Arrays) -> str:
    """SHA-256 over each array's name, type, shape and little-endian values, in the order of the names."""
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}\n".encode())
        digest.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data)
    return digest.hexdigest()
