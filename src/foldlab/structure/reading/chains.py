"""Which of a model's residues form which protein chain."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import count, product
from string import ascii_uppercase

import gemmi
import numpy as np

from foldlab.structure.record import find_breaks
from foldlab.structure.residues import O

MIN_PEPTIDE = 3
"""So many bonded amino acids are a chain, even where the file lists them as ligands."""


@dataclass(frozen=True)
class Residues:
    """Every residue of a model, protein or not, as atom14 arrays."""

    records: list[gemmi.Residue]
    chain_names: np.ndarray
    parts: np.ndarray
    """A new part starts with each change of name, and where a chain goes on after TER."""
    names: np.ndarray
    aatype: np.ndarray
    known: np.ndarray
    """The name is that of an amino acid."""
    in_polymer: np.ndarray
    """The file lists it as part of a polymer, and not as a ligand."""
    numbers: np.ndarray
    insertion_codes: np.ndarray
    positions: np.ndarray
    mask: np.ndarray
    b_factors: np.ndarray
    occupancy: np.ndarray
    has_alternates: np.ndarray


def find_chains(residues: Residues) -> dict[str, np.ndarray]:
    """The rows of each chain. Where one name stands for several chains, they get the first free letters."""
    rows_of = defaultdict(list)
    for rows in np.split(np.arange(len(residues.parts)), np.flatnonzero(np.diff(residues.parts)) + 1):
        rows_of[str(residues.chain_names[rows[0]])].append(rows)
    letters = ("".join(name) for size in count(1) for name in product(ascii_uppercase, repeat=size))
    free, chains = (name for name in letters if name not in rows_of), dict[str, np.ndarray]()
    for name, parts in rows_of.items():
        if len(rows := _amino_acids(residues, np.concatenate(parts))):
            found = _divided(residues, rows, name)
            chains |= {
                name if index == 0 and (name or len(found) == 1) else next(free): own for index, own in enumerate(found)
            }
    return chains


def _amino_acids(residues: Residues, rows: np.ndarray) -> np.ndarray:
    """Less the minor side of a microheterogeneity."""
    rows = rows[np.where(residues.known[rows], residues.mask[rows].any(-1), residues.mask[rows, :O].all(-1))]
    if len(rows) == 0:
        return rows
    numbers, codes = residues.numbers[rows], residues.insertion_codes[rows]
    rivals = (numbers[1:] == numbers[:-1]) & (codes[1:] == codes[:-1]) & residues.has_alternates[rows[1:]]
    site = np.r_[0, np.cumsum(~rivals)]
    order = np.lexsort((-residues.occupancy[rows].round(4), site))
    return rows[order[np.diff(site[order], prepend=-1) != 0]]


def _divided(residues: Residues, rows: np.ndarray, name: str) -> list[np.ndarray]:
    """The chains among the amino acids of one name, without the free ones in the solvent."""
    chains: list[list[np.ndarray]] = []
    peptides, numbers = [], set[int]()
    for piece in np.split(rows, np.flatnonzero(find_breaks(residues.positions[rows], residues.mask[rows])) + 1):
        if not residues.in_polymer[piece].any():
            peptides += [piece] * (len(piece) >= MIN_PEPTIDE)
            continue
        if not chains or _starts_a_chain(residues, chains[-1][-1], piece, name, numbers):
            chains.append([])
            numbers.clear()
        chains[-1].append(piece)
        numbers.update(residues.numbers[piece].tolist())
    return [*map(np.concatenate, chains), *peptides]


def _starts_a_chain(residues: Residues, before: np.ndarray, piece: np.ndarray, name: str, numbers: set[int]) -> bool:
    """Some programs write TER at every gap, so in a named chain it counts only where numbers repeat after it."""
    # The segment's columns also serve other uses, which change from residue to residue.
    old, new = ({residues.records[row].segment for row in rows} for rows in (before[-2:], piece[:2]))
    if len(old) == len(new) == 1 and old != new:
        return True
    is_new_part = residues.parts[piece[0]] != residues.parts[before[-1]]
    return bool(is_new_part and (not name or not numbers.isdisjoint(residues.numbers[piece].tolist())))
