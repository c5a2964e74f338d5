"""What was changed or guessed in a chain that is kept, for the ledger."""

from collections import Counter
from dataclasses import replace

import numpy as np

from foldlab.data.example import Example
from foldlab.structure.plausibility import impossible_atoms
from foldlab.structure.record import Chain, find_breaks
from foldlab.structure.residues import CA


def without_impossible_atoms(chain: Chain) -> Chain:
    kept = chain.mask & ~impossible_atoms(chain.aatype, chain.positions, chain.mask)
    return replace(chain, positions=np.where(kept[..., None], chain.positions, 0), mask=kept)


def remarks(read: Chain, kept: Chain, example: Example) -> dict[str, str]:
    """By kind. An unexplained break lies between neighbours in the query, which so lacks the residues of a loop."""
    positions, mask = example.labels["atom14_positions"], example.labels["atom14_mask"]
    breaks = np.flatnonzero(find_breaks(positions, mask) & mask[:-1, CA] & mask[1:, CA])
    found = {
        "modified_residues": [f"{count} {name}" for name, count in Counter(read.modified).items()],
        "impossible_atoms": [*map(read.residue_label, np.flatnonzero((read.mask != kept.mask).any(-1)).tolist())],
        "unexplained_breaks": [f"after position {place + 1}" for place in breaks],
    }
    return {kind: ", ".join(texts) for kind, texts in found.items() if texts}
