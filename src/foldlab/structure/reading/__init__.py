"""Structure files to protein chains."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import gemmi
import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath
from foldlab.base.progress import log
from foldlab.structure.finding import only_structure, structure_name
from foldlab.structure.names import pdb_entry
from foldlab.structure.reading.chains import Residues, find_chains
from foldlab.structure.reading.formats import Parsed, parse_file
from foldlab.structure.reading.unwrapping import unwrapped
from foldlab.structure.record import MAX_COORDINATE, Chain, Structure
from foldlab.structure.residues import ATOM_NAMES, CA, LETTERS, NAMES, SLOTS, UNKNOWN, N, to_letters

_SAME_ATOM_DISTANCE = 3.0
_PREDICTOR_IN_NAME = re.compile(r"(?i)(?:alpha|colab|esm|open|omega|rosetta)fold|i-?tasser|relaxed_|^ranked_\d")

# Protonation states as force fields name them, and the two amino acids that have letters but no type of their own.
_PARENTS = {
    **dict.fromkeys(["HID", "HIE", "HIP", "HSD", "HSE", "HSP"], "HIS"),
    **dict.fromkeys(["CYX", "CYM", "SEC"], "CYS"),
    **{"ASH": "ASP", "GLH": "GLU", "LYN": "LYS", "PYL": "LYS"},
}
_ATOM_ALIASES = {"MET": {"SE": "SD"}, "CYS": {"SE": "SG"}, "ILE": {"CD": "CD1"}}
_TERMINAL_OXYGENS = dict.fromkeys(["OT1", "OC1", "O1"], "O")


def _slot_table() -> tuple[np.ndarray, np.ndarray]:
    """Sorted atom names, and (21, names) their slots in each residue type, or -1."""
    aliases = [_ATOM_ALIASES.get(name, {}) | _TERMINAL_OXYGENS for name in NAMES]
    names = sorted({atom for atoms in (*ATOM_NAMES, *aliases) for atom in atoms})
    slots = [
        [atoms.index(atom) if (atom := known.get(name, name)) in atoms else -1 for name in names]
        for atoms, known in zip(ATOM_NAMES, aliases, strict=True)
    ]
    return np.array(names, "S8"), np.array(slots)


_KNOWN_ATOMS, _SLOT_OF_ATOM = _slot_table()


def read_structure(path: StrPath) -> Structure:
    """Read the protein chains of the first model of a PDB, mmCIF or BinaryCIF file, compressed or not.

    Each residue takes its best-occupied alternate location, and modified residues become their parents.
    Waters, ligands, nucleic acids, hydrogens and OXT are left out.
    """
    path = only_structure(Path(path))
    return protein_chains(parse_file(path), path, structure_name(path))


def protein_chains(source: Parsed, path: Path, name: str) -> Structure:
    """`path` names the source in messages."""
    parsed, models, predicted = source
    if len(parsed) == 0 or parsed[0].count_atom_sites() == 0:
        raise UserError(f"{path} holds no atoms in PDB or mmCIF format.")
    residues = _tabulate(parsed, path)
    found = find_chains(residues)
    if not found:
        examples = ", ".join(list(dict.fromkeys(record.name for record in residues.records))[:6])
        raise UserError(f"{path} holds no protein chain, only residues such as {examples}.")
    if models > 1:
        log.info(f"{path} has {models:,} models, and the first is used.")
    sizes = _assembly_sizes(parsed, {name: residues.records[rows[0]].subchain for name, rows in found.items()})
    info, box = dict(parsed.info), np.array(parsed.cell.orth.mat).T if parsed.cell.is_crystal() else None
    chains = (_chain(parsed, residues, name, rows, sizes.get(name)) for name, rows in found.items())
    entry, date = pdb_entry(info.get("_entry.id", "")), info.get("_pdbx_database_status.recvd_initial_deposition_date")
    is_stated = parsed.resolution > 0 or entry or date or "_exptl.method" in info
    return Structure(
        name=name,
        chains=tuple(_whole(chain, box, path) for chain in chains),
        entry=entry,
        resolution=parsed.resolution if parsed.resolution > 0 else None,
        date=date,
        predicted=predicted
        or (None if is_stated else _sign_of_prediction(path, residues, np.concatenate([*found.values()]))),
        models=models,
    )


def _whole(chain: Chain, box: np.ndarray | None, path: Path) -> Chain:
    if (positions := unwrapped(chain.positions, chain.mask, chain.numbers, box)) is None:
        return chain
    log.info(f"{path}: a periodic box cuts chain '{chain.name}', which is made whole.")
    return replace(chain, positions=positions)


def _sign_of_prediction(path: Path, residues: Residues, rows: np.ndarray) -> str | None:
    """Many predictors write no header, but they put one confidence in the B factors of each residue."""
    if named := _PREDICTOR_IN_NAME.search(path.name):
        return f"its name has {named[0]!r}"
    values, mask = residues.b_factors[rows], residues.mask[rows]
    own = values[:, CA, None]
    is_plddt = mask[:, N].any() and ((values == own) | ~mask).all() and 0 < own.min() < own.max() <= 100
    return "its B factors look like pLDDT" if is_plddt and len(np.unique(own)) > 2 else None


@cache
def _residue_type(name: str) -> int:
    """The type of an amino acid or of its parent; -1 for any other name."""
    name = _PARENTS.get(name.upper(), name.upper())
    entry = gemmi.find_tabulated_residue(name)
    if entry is None or not entry.is_amino_acid():
        return -1
    letter = entry.one_letter_code.upper()
    return LETTERS.index(letter) if letter in LETTERS else UNKNOWN


def _types(parsed: gemmi.Structure, names: list[str]) -> np.ndarray:
    declared = {modified.res_id.name: modified.parent_comp_id for modified in parsed.mod_residues}
    types = {name: _residue_type(name) for name in set(names)}
    types |= {name: _residue_type(parent) for name, parent in declared.items() if types.get(name) in (-1, UNKNOWN)}
    return np.array([types[name] for name in names], np.int64)


def _tabulate(parsed: gemmi.Structure, path: Path) -> Residues:
    parsed.remove_empty_chains()
    records = [residue for chain in parsed[0] for residue in chain]
    try:
        atoms = gemmi.FlatStructure(parsed)
    except RuntimeError as error:
        raise UserError(f"{path} has a chain, residue or atom name of more than 7 characters.") from error
    sizes = np.array([len(record) for record in records])
    first = np.cumsum(sizes) - sizes
    chain_names = np.repeat([chain.name for chain in parsed[0]], [len(chain) for chain in parsed[0]])
    residue_names = [record.name for record in records]
    types = _types(parsed, residue_names)
    aatype = np.where(types < 0, UNKNOWN, types)

    owner = np.repeat(np.arange(len(records)), sizes)
    names = np.ascontiguousarray(atoms.atom_names).tobytes().upper()
    atom_names = np.frombuffer(names, "S8")
    match = np.searchsorted(_KNOWN_ATOMS, atom_names).clip(max=len(_KNOWN_ATOMS) - 1)
    slots = np.where(_KNOWN_ATOMS[match] == atom_names, _SLOT_OF_ATOM[aatype[owner], match], -1)
    chosen, repeated = _choose_atoms(atoms, owner, slots)

    def describe(atom: int) -> str:
        record = records[owner[atom]]
        return f"atom {atom_names[atom].decode()} of {record.name} {record.seqid} in chain '{chain_names[owner[atom]]}'"

    if len(bad := np.flatnonzero(~(np.abs(atoms.pos) < MAX_COORDINATE).all(-1) & (slots >= 0))):
        raise UserError(f"{path}: {describe(bad[0])} is at {atoms.pos[bad[0]].tolist()}. Coordinates must be finite.")
    if len(repeated := repeated[(types[owner[repeated]] >= 0) & (slots[repeated] == CA)]):
        raise UserError(f"{path}: {describe(repeated[0])} appears twice. Give each chain a name of its own.")

    def spread(values: np.ndarray, dtype: type) -> np.ndarray:
        table: np.ndarray = np.zeros((len(records), SLOTS, *values.shape[1:]), dtype)
        table[owner[chosen], slots[chosen]] = values[chosen]
        return table

    polymer = atoms.entity_type[first] == gemmi.EntityType.Polymer.value
    codes = atoms.icodes[first].astype(np.uint32)
    return Residues(
        records=records,
        chain_names=chain_names,
        parts=np.repeat(np.arange(len(parsed[0])), [len(chain) for chain in parsed[0]]),
        names=np.array(residue_names),
        aatype=aatype,
        known=types >= 0,
        in_polymer=polymer | (atoms.het_flags[first] != ord("H")),
        numbers=atoms.resnums[first],
        insertion_codes=np.where(codes == ord(" "), 0, codes).astype(np.uint32).view("U1"),
        positions=spread(atoms.pos, np.float32),
        mask=spread(slots >= 0, bool),
        b_factors=spread(atoms.b_iso, np.float32),
        occupancy=np.add.reduceat(atoms.occ, first) / sizes,
        has_alternates=np.logical_or.reduceat((atoms.altlocs != 0) | (atoms.occ < 1), first),
    )


def _choose_atoms(atoms: gemmi.FlatStructure, owner: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One atom for each filled slot; and the atoms that repeat another, far from it and as no alternate."""
    usable = np.flatnonzero(slots >= 0)
    place = owner[usable] * SLOTS + slots[usable]
    altlocs, occupancy = atoms.altlocs[usable], atoms.occ[usable].astype(np.float64)
    if altlocs.any():
        # Whole conformers compete, so that a side chain is never a blend of two.
        conformer = np.unique(owner[usable] * 256 + altlocs, return_inverse=True)[1]
        means = np.bincount(conformer, occupancy) / np.bincount(conformer)
        occupancy = np.where(altlocs != 0, means[conformer].round(4), occupancy)
    order = np.lexsort((-occupancy, place))
    ranked, altlocs = usable[order], altlocs[order]
    is_best = np.diff(place[order], prepend=-1) != 0
    others = np.flatnonzero(~is_best)
    apart = np.linalg.norm(atoms.pos[ranked[others]] - atoms.pos[ranked[others - 1]], axis=-1) > _SAME_ATOM_DISTANCE
    return ranked[is_best], ranked[others[apart & (altlocs[others] == altlocs[others - 1])]]


def _chain(parsed: gemmi.Structure, residues: Residues, name: str, rows: np.ndarray, assembly: int | None) -> Chain:
    # gemmi names a PDB file's entities after their chains.
    entity = parsed.get_entity(residues.records[rows[0]].entity_id or str(residues.chain_names[rows[0]]))
    deposited, leading_caps = None, 0
    if entity is not None and entity.full_sequence:
        names = [choices.partition(",")[0] for choices in entity.full_sequence]
        types = _types(parsed, names)
        is_cap = np.array([name in ("ACE", "NH2", "NME", "FOR") for name in names])
        deposited = to_letters(np.where(types < 0, UNKNOWN, types)[~is_cap])
        leading_caps = int(is_cap[0])
    labels, stated = [residues.records[row].label_seq for row in rows], residues.names[rows]
    return Chain(
        name=name,
        aatype=residues.aatype[rows],
        positions=residues.positions[rows],
        mask=residues.mask[rows],
        numbers=residues.numbers[rows],
        insertion_codes=residues.insertion_codes[rows],
        b_factors=residues.b_factors[rows, CA],
        deposited_sequence=deposited,
        sequence_numbers=None if None in labels else np.array(labels) - leading_caps,
        assembly_size=assembly,
        modified=tuple(
            name
            for name in stated[stated != np.take(NAMES, residues.aatype[rows])].tolist()
            if name.upper() not in NAMES
        ),
    )


def _assembly_sizes(parsed: gemmi.Structure, subchains: dict[str, str]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for assembly in parsed.assemblies:
        members, copies = set(), 0
        for generator in assembly.generators:
            names, parts = set(generator.chains), set(generator.subchains)
            moved = {name for name, subchain in subchains.items() if name in names or subchain in parts}
            members |= moved
            copies += len(moved) * len(generator.operators)
        sizes = dict.fromkeys(members, copies) | sizes
    return sizes
