"""The official NanoFold arrays, checked and turned into examples, and back."""

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files.arrays import Arrays
from foldlab.data.example import FEATURES, LABELS, ChainInfo, Example, known_resolution, with_ca, with_templates
from foldlab.structure.names import pdb_entry
from foldlab.structure.residues import GAP, SLOTS, UNKNOWN, to_letters
from foldlab.structure.secondary import secondary_class

ABSENT = {
    "projection_seq_identity": np.nan,
    "projection_alignment_coverage": np.nan,
    "projection_aligned_fraction": np.nan,
    "projection_valid_ca_count": -1,
}
"""What stands for an optional value that a file lacks."""
FILE_HASHES = {"features": "feature_sha256", "labels": "label_sha256"}
"""The Parquet columns with the hashes of a chain's two npz files."""
_DERIVED = ("chain_id", "template_aatype", "template_ca_coords", "template_ca_mask", "ca_coords", "ca_mask")


def from_official(chain_id: str, features: Arrays, labels: Arrays) -> Example:
    """Keys that foldlab does not use are kept as they are, for export."""
    if any(str(arrays.get("chain_id", chain_id)) != chain_id for arrays in (features, labels)):
        raise UserError(f"The files of {chain_id} hold another chain_id.")
    if np.size(features.get("template_aatype", ())):
        raise UserError(f"{chain_id} has templates, which the benchmark does not allow. Preprocess without them.")
    if np.ndim(features.get("msa", ())) != 2 or 0 in features["msa"].shape:
        raise UserError(f"{chain_id}: msa is missing, empty or not a table.")
    rows, length = features["msa"].shape
    sizes = {"L": length, "N": rows, "A": SLOTS, "X": 3}
    defaults = ABSENT | {
        "residue_index": np.arange(length),
        "between_segment_residues": np.zeros(length),
        "resolution": 0,
    }
    features, labels = (
        _typed(chain_id, given, schema, defaults, sizes) for given, schema in ((features, FEATURES), (labels, LABELS))
    )
    _check_values(chain_id, features, labels)
    if np.array_equal(labels.get("residue_index", ()), features["residue_index"]):
        del labels["residue_index"]
    resolution = round(float(labels["resolution"]), 5)
    info = ChainInfo(
        id=chain_id,
        entry=pdb_entry(chain_id) or chain_id,
        sequence=to_letters(features["aatype"]),
        resolution=known_resolution(resolution),
        secondary_class=secondary_class(features["aatype"], labels["atom14_positions"], labels["atom14_mask"]),
    )
    return Example(
        info,
        *({name: array for name, array in arrays.items() if name not in _DERIVED} for arrays in (features, labels)),
    )


def to_official(example: Example) -> tuple[Arrays, Arrays]:
    """The contents of the two npz files, in the official order of keys."""
    named = {"chain_id": np.array(example.info.id)}
    known = {name: example.features[name] for name in FEATURES}
    features = {
        name: array
        for name, array in known.items()
        if name not in ABSENT or not np.array_equal(array, ABSENT[name], equal_nan=True)
    }
    atoms = with_ca({name: example.labels[name] for name in ("atom14_positions", "atom14_mask")})
    groups = with_templates(named | features), named | atoms | {"residue_index": known["residue_index"]}
    left_out = {*FEATURES, *FILE_HASHES.values()} - {"residue_index"}
    return (
        groups[0] | {name: array for name, array in example.features.items() if name not in left_out},
        groups[1] | {name: array for name, array in example.labels.items() if name not in left_out},
    )


def _typed(chain_id: str, given: Arrays, schema: dict, defaults: dict, sizes: dict[str, int]) -> Arrays:
    arrays = dict(given)
    for name, (dtype, axes) in schema.items():
        shape = tuple(sizes[axis] for axis in axes)
        if name not in given and name not in defaults:
            raise UserError(f"{chain_id} lacks {name}.")
        array = np.asarray(given.get(name, defaults.get(name)))
        if array.shape != shape or array.dtype.kind not in "biuf":
            raise UserError(
                f"{chain_id}: {name} is {array.dtype} of shape {array.shape}, and must be numbers of shape {shape}."
            )
        arrays[name] = array.astype(dtype)
    return arrays


def _check_values(chain_id: str, features: Arrays, labels: Arrays) -> None:
    own, mask = with_ca({name: labels[name] for name in LABELS}), labels["atom14_mask"]
    checks = {
        "aatype has a token outside 0-20": features["aatype"].min() >= 0 and features["aatype"].max() <= UNKNOWN,
        "msa has a token outside 0-21": features["msa"].min() >= 0 and features["msa"].max() <= GAP,
        "deletions has a negative count": features["deletions"].min() >= 0,
        "a resolved atom is not finite": np.isfinite(labels["atom14_positions"][mask]).all(),
        "no CA is resolved": own["ca_mask"].any(),
        "ca_mask and ca_coords are not copies of slot 1": all(
            np.array_equal(np.asarray(labels.get(name, own[name]), own[name].dtype), own[name], equal_nan=True)
            for name in ("ca_mask", "ca_coords")
        ),
    }
    if failed := [fault for fault, holds in checks.items() if not holds]:
        raise UserError(f"{chain_id}: {failed[0]}.")
