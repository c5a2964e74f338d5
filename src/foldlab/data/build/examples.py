"""From a chain and its alignment to an example, past the gates that need both."""

import numpy as np

from foldlab.data.alignments import Alignment
from foldlab.data.build.projection import count_matches, place_residues
from foldlab.data.eligibility import Excluded, Gates, check_sequence
from foldlab.data.example import ChainInfo, Example, alignment_features
from foldlab.structure.names import chain_id, normal_name, pdb_entry
from foldlab.structure.pairing import transfer_atoms
from foldlab.structure.record import Chain, Structure
from foldlab.structure.residues import CA, to_letters
from foldlab.structure.secondary import secondary_class

MIN_IDENTITY = 0.90
MIN_COVERAGE = 0.70
MIN_RESOLVED_CA = 32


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


def _first_difference(chain: Chain, query: np.ndarray, pairs: np.ndarray) -> str:
    matches, shorter = count_matches(chain, query, pairs), min(len(chain), len(query))
    if len(pairs) < MIN_COVERAGE * shorter:
        pairs = np.arange(shorter).repeat(2).reshape(-1, 2)
    residue, position = pairs[(chain.aatype[pairs[:, 0]] != query[pairs[:, 1]]).argmax()]
    return (
        f"only {matches} residues agree between the query ({len(query)}) and the structure ({len(chain)}); they first "
        f"differ at position {position + 1}, {to_letters(query[[position]])} against {chain.residue_label(residue)}"
    )
