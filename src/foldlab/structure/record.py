"""The record that a structure file is read into."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from foldlab.base.errors import plural
from foldlab.structure.residues import ATOM_EXISTS, CA, CB, C, N, to_letters

MAX_PEPTIDE_BOND = 2.0
MAX_CA_STEP = 4.3
MAX_COORDINATE = 1e6
MADE_BY_FOLDLAB = "foldlab computed it"


def find_breaks(positions: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(L - 1,) true where a residue is not bonded to the next: by C-N distance, or CA-CA where either is missing."""

    def within(first: int, second: int, limit: float) -> np.ndarray:
        return np.square(positions[:-1, first] - positions[1:, second]).sum(-1) <= limit**2

    by_ca = mask[:-1, CA] & mask[1:, CA] & within(CA, CA, MAX_CA_STEP)
    return ~np.where(mask[:-1, C] & mask[1:, N], within(C, N, MAX_PEPTIDE_BOND), by_ca)


@dataclass(frozen=True, eq=False)
class Chain:
    """The L amino acids of one chain that have coordinates.

    Atoms are in the *atom14* form: each residue has 14 slots, for N, CA, C, O, CB and then the rest of its side chain.
    """

    name: str
    """The author's chain name; empty where the file leaves it blank."""
    aatype: np.ndarray
    """(L,) residue types, modified ones as their parents."""
    positions: np.ndarray
    """(L, 14, 3) float32 in Å; 0 where masked."""
    mask: np.ndarray
    """(L, 14) bool."""
    numbers: np.ndarray
    """(L,) author residue numbers."""
    insertion_codes: np.ndarray
    """(L,) one-character strings; empty for none."""
    b_factors: np.ndarray
    """(L,) of each CA; predictions keep pLDDT here."""
    deposited_sequence: str | None = None
    """With the unresolved residues, where the file gives it."""
    sequence_numbers: np.ndarray | None = None
    """(L,) positions in the deposited sequence, from 1 (`label_seq_id`), where the file gives them."""
    assembly_size: int | None = None
    """Protein chains in the first biological assembly that holds this one, where the file says."""
    modified: tuple[str, ...] = ()
    """The file's name for each residue that was read as its parent."""

    @classmethod
    def from_atoms(
        cls,
        aatype: np.ndarray,
        positions: np.ndarray,
        mask: np.ndarray | None = None,
        b_factors: np.ndarray | None = None,
        name: str = "A",
    ) -> Self:
        """A chain numbered from 1, from atom14 arrays over its whole sequence. Without a mask every atom is there."""
        mask = ATOM_EXISTS[aatype] if mask is None else mask & ATOM_EXISTS[aatype]
        kept = np.flatnonzero(mask.any(-1))
        return cls(
            name=name,
            aatype=aatype[kept],
            positions=np.where(mask[..., None], positions, 0).astype(np.float32)[kept],
            mask=mask[kept],
            numbers=kept + 1,
            insertion_codes=np.full(len(kept), ""),
            b_factors=np.zeros(len(kept), np.float32) if b_factors is None else b_factors[kept],
            deposited_sequence=to_letters(aatype),
            sequence_numbers=kept + 1,
        )

    def __len__(self) -> int:
        return len(self.aatype)

    def __repr__(self) -> str:
        shown = self.sequence if len(self) <= 24 else f"{self.sequence[:21]}..."
        return f"<Chain {self.name or '(blank)'}: {plural(len(self), 'residue')}, {shown}>"

    @property
    def sequence(self) -> str:
        """In one-letter codes."""
        return to_letters(self.aatype)

    @property
    def has_no_sequence(self) -> bool:
        """True for a bare backbone. Design programs call every residue glycine, alanine or unknown."""
        return self.sequence[:1] in "GAX" and not np.ptp(self.aatype) and not self.mask[:, CB + 1 :].any()

    @property
    def breaks(self) -> np.ndarray:
        return find_breaks(self.positions, self.mask)

    def residue_label(self, index: int) -> str:
        """A residue's letter, number and insertion code, such as `K27B`."""
        return f"{to_letters(self.aatype[[index]])}{self.numbers[index]}{self.insertion_codes[index]}"


@dataclass(frozen=True, eq=False)
class Structure:
    """The protein chains of a file's first model."""

    name: str
    chains: tuple[Chain, ...]
    entry: str | None = None
    """The lower-case PDB id in the header."""
    resolution: float | None = None
    """In Å."""
    date: str | None = None
    """Of deposition, as YYYY-MM-DD."""
    predicted: str | None = None
    """What shows that it is a prediction, if anything does."""
    models: int = 1
    """In the file."""

    def __repr__(self) -> str:
        residues = sum(map(len, self.chains))
        return f"<Structure {self.name}: {plural(len(self.chains), 'chain')}, {plural(residues, 'residue')}>"
