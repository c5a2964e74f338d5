"""Residue types and their atoms, in the order of the official NanoFold arrays.

Tables are indexed by residue type: 0-19 follow `LETTERS`, and 20 is any other amino acid, with a backbone only.
"""

import numpy as np

LETTERS = "ARNDCQEGHILKMFPSTWYV"
UNKNOWN, GAP, MASK = 20, 21, 22
N, CA, C, O, CB = range(5)  # noqa: E741
SLOTS = 14

_SIDE_CHAINS = {
    "ALA": ("CB", 0),
    "ARG": ("CB CG CD NE CZ NH1 NH2", 4),
    "ASN": ("CB CG OD1 ND2", 2),
    "ASP": ("CB CG OD1 OD2", 2),
    "CYS": ("CB SG", 1),
    "GLN": ("CB CG CD OE1 NE2", 3),
    "GLU": ("CB CG CD OE1 OE2", 3),
    "GLY": ("", 0),
    "HIS": ("CB CG ND1 CD2 CE1 NE2", 2),
    "ILE": ("CB CG1 CG2 CD1", 2),
    "LEU": ("CB CG CD1 CD2", 2),
    "LYS": ("CB CG CD CE NZ", 4),
    "MET": ("CB CG SD CE", 3),
    "PHE": ("CB CG CD1 CD2 CE1 CE2 CZ", 2),
    "PRO": ("CB CG CD", 2),
    "SER": ("CB OG", 1),
    "THR": ("CB OG1 CG2", 1),
    "TRP": ("CB CG CD1 CD2 NE1 CE2 CE3 CZ2 CZ3 CH2", 2),
    "TYR": ("CB CG CD1 CD2 CE1 CE2 CZ OH", 2),
    "VAL": ("CB CG1 CG2", 1),
    "UNK": ("", 0),
}
_EQUIVALENT_ATOMS = {
    "ASP": [("OD1", "OD2")],
    "GLU": [("OE1", "OE2")],
    "PHE": [("CD1", "CD2"), ("CE1", "CE2")],
    "TYR": [("CD1", "CD2"), ("CE1", "CE2")],
}
_VAN_DER_WAALS = {"C": 1.70, "N": 1.55, "O": 1.52, "S": 1.80}
_REMOTENESS = "BGDEZH"  # An atom name's second letter counts its bonds from CA.

NAMES = tuple(_SIDE_CHAINS)
ATOM_NAMES = tuple(("N", "CA", "C", "O", *atoms.split()) for atoms, _ in _SIDE_CHAINS.values())
CHI_COUNT = np.array([count for _, count in _SIDE_CHAINS.values()])
ATOM_EXISTS = np.arange(SLOTS) < np.array([len(atoms) for atoms in ATOM_NAMES])[:, None]
RADII = np.array(
    [[_VAN_DER_WAALS[atom[0]] for atom in atoms] + [0.0] * (SLOTS - len(atoms)) for atoms in ATOM_NAMES], np.float32
)


def swap_table(equivalents: dict[str, list[tuple[str, str]]]) -> np.ndarray:
    """(21, 14): the slot that each atom takes when the given pairs of names are exchanged."""
    table = np.tile(np.arange(SLOTS), (len(NAMES), 1))
    for name, pairs in equivalents.items():
        kind = NAMES.index(name)
        for pair in pairs:
            slots = [ATOM_NAMES[kind].index(atom) for atom in pair]
            table[kind, slots] = slots[::-1]
    return table


def _depths(atoms: tuple[str, ...]) -> list[int]:
    beyond = [_REMOTENESS.index(atom[1]) + 1 for atom in atoms[CB:]]
    return [1, 0, 1, 2, *beyond] + [-2] * (SLOTS - len(atoms))


def _chi_atoms() -> np.ndarray:
    table = np.zeros((len(NAMES), 4, 4), np.int64)
    for kind, depths in enumerate(DEPTHS.tolist()):
        path = [N, CA, CB] + [depths.index(chi + 2, CB) for chi in range(CHI_COUNT[kind])]
        for chi in range(CHI_COUNT[kind]):
            table[kind, chi] = path[chi : chi + 4]
    return table


DEPTHS = np.array([*map(_depths, ATOM_NAMES)])
"""(21, 14): each atom's number of bonds from CA, and -2 in unused slots."""
HALF_TURN_SWAP = swap_table(_EQUIVALENT_ATOMS)
"""(21, 14): the names that a half turn of the last χ exchanges (AlphaFold2 supplement, Table 3)."""
CHI_ATOMS = _chi_atoms()
"""(21, 4, 4): the slots that define each χ."""
LAST_CHI = np.clip(DEPTHS - 1, 0, CHI_COUNT[:, None]) * (np.arange(SLOTS) > CB)
"""(21, 14): the last χ, 1-4, that moves each atom, or 0."""
CHI_EXISTS = np.arange(4) < CHI_COUNT[:, None]

_ALPHABET = np.frombuffer(f"{LETTERS}X-".encode(), np.uint8)
TOKEN_OF_BYTE = np.full(256, UNKNOWN, np.uint8)
TOKEN_OF_BYTE[_ALPHABET] = TOKEN_OF_BYTE[np.frombuffer(_ALPHABET.tobytes().lower(), np.uint8)] = range(len(_ALPHABET))
TOKEN_OF_BYTE[ord(".")] = GAP


def to_tokens(sequence: str) -> np.ndarray:
    """(L,) residue types of one-letter text."""
    return TOKEN_OF_BYTE[np.frombuffer(sequence.encode("ascii", "replace"), np.uint8)]


def to_letters(tokens: np.ndarray) -> str:
    return _ALPHABET[tokens].tobytes().decode()
