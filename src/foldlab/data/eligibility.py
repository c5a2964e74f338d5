"""The gates of NanoFold's section 3.1, and the step from a chain and its alignment to an example."""

import numpy as np
from pydantic import Field

from foldlab.base.settings import Settings
from foldlab.data.alignments import Alignment
from foldlab.data.example import ChainInfo, Example, alignment_features
from foldlab.data.projection import count_matches, place_residues
from foldlab.structure.names import chain_id, normal_name, pdb_entry
from foldlab.structure.pairing import transfer_atoms
from foldlab.structure.record import Chain, Structure
from foldlab.structure.residues import CA, LETTERS, O, to_letters
from foldlab.structure.secondary import HELIX, STRAND, secondary_structure

MIN_IDENTITY = 0.90
MIN_COVERAGE = 0.70
MIN_RESOLVED_CA = 32
MIN_HELIX_SHARE, MIN_STRAND_SHARE = 0.15, 0.10


class Gates(Settings):
    min_length: int = Field(default=40, ge=1)
    max_length: int = Field(default=256, ge=1)
    max_resolution: float = Field(default=3.0, gt=0)
    monomers_only: bool = False
    single_sequence: bool = False
    """Keep a chain whose alignment is missing or does not match, with its own sequence as the only row."""
    predicted_labels: bool = False
    """Take a predicted structure as a label, where no other file has its id."""


class Excluded(Exception):
    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason, self.detail = reason, detail


def check_origin(structure: Structure, gates: Gates) -> None:
    if structure.predicted and not gates.predicted_labels:
        raise Excluded("predicted", f"{structure.predicted}; pass --predicted-labels to learn from predictions")


def check_resolution(resolution: float | None, gates: Gates) -> None:
    if resolution is not None and resolution > gates.max_resolution:
        raise Excluded("resolution", f"{resolution:g} Å is coarser than {gates.max_resolution:g} Å")


def check_assembly(chain: Chain, gates: Gates) -> None:
    if gates.monomers_only and (chain.assembly_size or 1) > 1:
        raise Excluded("not_monomer", f"its biological assembly has {chain.assembly_size} protein chains")


def check_sequence(sequence: str, gates: Gates) -> None:
    if not gates.min_length <= len(sequence) <= gates.max_length:
        raise Excluded("length", f"{len(sequence)} residues, outside {gates.min_length}-{gates.max_length}")
    if others := set(sequence).difference(LETTERS):
        position = min(map(sequence.index, others)) + 1
        raise Excluded("nonstandard_residue", f"position {position} is not one of the 20 standard amino acids")


def make_example(structure: Structure, chain: Chain, alignment: Alignment, gates: Gates) -> Example:
    """Raises `Excluded` at the first gate that the chain fails."""
    query = alignment.msa[0]
    pairs = place_residues(chain, query)
    matches = count_matches(chain, query, pairs)
    if matches < MIN_IDENTITY * len(pairs) or len(pairs) < MIN_COVERAGE * min(len(chain), len(query)):
        raise Excluded("query_mismatch", _first_difference(chain, query, pairs))
    check_sequence(alignment.query, gates)
    longer = max(len(chain), len(query))
    if len(pairs) / longer < MIN_COVERAGE:
        side = "query's" if longer == len(query) else "structure's"
        raise Excluded("coverage", f"{len(pairs)} of the {side} {longer} residues are placed, under {MIN_COVERAGE:.0%}")
    positions, mask = transfer_atoms(chain, query, pairs)
    if (resolved := int(mask[:, CA].sum())) < MIN_RESOLVED_CA:
        raise Excluded("too_few_ca", f"{resolved} resolved CA atoms, fewer than {MIN_RESOLVED_CA}")
    features = alignment_features(alignment) | {
        "projection_seq_identity": np.array(matches / len(pairs)),
        "projection_alignment_coverage": np.array(len(pairs) / len(query)),
        "projection_aligned_fraction": np.array(len(pairs) / longer),
        "projection_valid_ca_count": np.array(resolved),
    }
    labels = {"atom14_positions": positions, "atom14_mask": mask, "resolution": np.array(structure.resolution or 0.0)}
    info = ChainInfo(
        id=chain_id(structure, chain),
        entry=structure.entry or pdb_entry(structure.name) or normal_name(structure.name),
        sequence=alignment.query,
        resolution=structure.resolution,
        date=structure.date,
        secondary_class=secondary_class(query, positions, mask),
    )
    return Example(info, features, labels)


def secondary_class(aatype: np.ndarray, positions: np.ndarray, mask: np.ndarray) -> str:
    """The official class names, from the shares of helix and strand among residues with a whole backbone."""
    complete = mask[:, : O + 1].all(-1)
    if 2 * complete.sum() <= mask[:, CA].sum():
        return "mixed_low_confidence"
    states = secondary_structure(aatype, positions, mask)[complete]
    has_helix, has_strand = (states == HELIX).mean() >= MIN_HELIX_SHARE, (states == STRAND).mean() >= MIN_STRAND_SHARE
    if has_helix:
        return "alpha_beta" if has_strand else "alpha"
    return "beta" if has_strand else "coil_or_sparse"


def _first_difference(chain: Chain, query: np.ndarray, pairs: np.ndarray) -> str:
    matches, shorter = count_matches(chain, query, pairs), min(len(chain), len(query))
    if len(pairs) < MIN_COVERAGE * shorter:
        pairs = np.arange(shorter).repeat(2).reshape(-1, 2)
    residue, position = pairs[(chain.aatype[pairs[:, 0]] != query[pairs[:, 1]]).argmax()]
    return (
        f"only {matches} residues agree between the query ({len(query)}) and the structure ({len(chain)}); they first "
        f"differ at position {position + 1}, {to_letters(query[[position]])} against {chain.residue_label(residue)}"
    )
