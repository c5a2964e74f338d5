"""Placing a structure's residues on the query of its alignment."""

import numpy as np

from foldlab.structure.pairing import pair_residues
from foldlab.structure.record import Chain


def place_residues(chain: Chain, query: np.ndarray) -> np.ndarray:
    """(P, 2) indices into the chain and the query.

    The file's numbering decides where it fits the query as well as an alignment does, because only it can place a
    lone residue or a gap within a repeat. `label_seq_id` is tried before author numbers, and both may be offset.
    """

    def numbered(places: np.ndarray) -> np.ndarray:
        inside = np.flatnonzero((places >= 0) & (places < len(query)))
        return np.c_[inside, places[inside]]

    numberings = [
        own for own in (chain.sequence_numbers, chain.numbers) if own is not None and (np.diff(own) > 0).all()
    ]
    if numberings and count_matches(chain, query, pairs := numbered(numberings[0] - 1)) == len(chain):
        return pairs  # No alignment could fit better.
    aligned = pair_residues(chain, query)
    needed = count_matches(chain, query, aligned)
    for numbers in numberings if len(aligned) else ():
        offsets, votes = np.unique(aligned[:, 1] - numbers[aligned[:, 0]], return_counts=True)
        for offset in (-1, offsets[votes.argmax()]):
            if count_matches(chain, query, pairs := numbered(numbers + offset)) >= needed:
                return pairs
    return aligned


def count_matches(chain: Chain, query: np.ndarray, pairs: np.ndarray) -> int:
    return int((chain.aatype[pairs[:, 0]] == query[pairs[:, 1]]).sum())
