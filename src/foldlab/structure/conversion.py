"""Structures to and from the in-memory forms of gemmi and Biotite."""

import re
from itertools import compress, starmap
from pathlib import Path
from typing import TYPE_CHECKING

import gemmi
import numpy as np

from foldlab.base.errors import missing_extra
from foldlab.structure.reading import protein_chains
from foldlab.structure.reading.formats import Parsed, stated_prediction
from foldlab.structure.record import Chain, Structure
from foldlab.structure.residues import ATOM_EXISTS, ATOM_NAMES, NAMES, SLOTS, to_tokens

if TYPE_CHECKING:
    from biotite.structure import AtomArray, AtomArrayStack

_ELEMENTS = {symbol: gemmi.Element(symbol) for symbol in "CNOS"}
_SLOT_NAMES = np.array([atoms + ("",) * (SLOTS - len(atoms)) for atoms in ATOM_NAMES])


def from_gemmi(structure: gemmi.Structure) -> Structure:
    """The protein chains of a gemmi structure's first model, by the rules of `read_structure`."""
    first, name = structure.clone(), structure.name or "structure"
    del first[1:]
    return protein_chains(Parsed(first, len(structure), stated_prediction(structure)), Path(name), name)


def from_biotite(atoms: AtomArray | AtomArrayStack, name: str = "structure") -> Structure:
    """The protein chains of a Biotite atom array, or of a stack's first model, by the rules of `read_structure`."""
    models, atoms = (len(atoms), atoms[0]) if atoms.coord.ndim == 3 else (1, atoms)

    model, atom, last = gemmi.Model(1), gemmi.Atom(), None
    optional = {"b_factor": 0.0, "occupancy": 1.0, "altloc_id": ""}
    columns = [atoms.chain_id, atoms.res_id, atoms.ins_code, atoms.res_name, atoms.hetero, atoms.atom_name, atoms.coord]
    columns += [getattr(atoms, key, np.full(len(atoms), default)) for key, default in optional.items()]
    for *key, hetero, atom.name, position, atom.b_iso, atom.occ, altloc in zip(
        *map(np.ndarray.tolist, columns), strict=True
    ):
        if last is None or key[0] != last[0]:
            chain = model.add_chain(gemmi.Chain(key[0]))
        if key != last:
            residue, last = chain.add_residue(gemmi.Residue()), key
            residue.seqid, residue.name = gemmi.SeqId(key[1], key[2] or " "), key[3]
            residue.het_flag = "H" if hetero else "A"
        atom.pos, atom.altloc = gemmi.Position(*position), altloc.strip(" .?") or "\0"
        residue.add_atom(atom)
    structure = gemmi.Structure()
    structure.add_model(model)
    return protein_chains(Parsed(structure, models, None), Path(name), name)


def to_biotite(structure: Structure) -> AtomArray:
    """A Biotite atom array with B factors. It needs the `bcif` extra, which installs Biotite."""
    try:
        from biotite.structure import AtomArray, concatenate
    except ImportError as error:
        raise missing_extra("Converting to Biotite", "bcif") from error
    parts = []
    for chain in structure.chains:
        rows, slots = np.nonzero(chain.mask & ATOM_EXISTS[chain.aatype])
        parts.append(part := AtomArray(len(rows)))
        part.coord, names = chain.positions[rows, slots], _SLOT_NAMES[chain.aatype[rows], slots]
        annotations = {
            "chain_id": np.full(len(rows), chain.name),
            "res_id": chain.numbers[rows],
            "ins_code": chain.insertion_codes[rows],
            "res_name": np.take(NAMES, chain.aatype[rows]),
            "atom_name": names,
            "element": names.astype("U1"),
            "b_factor": chain.b_factors[rows].astype(float),
        }
        for category, values in annotations.items():
            part.set_annotation(category, values)
    return concatenate(parts)


def to_gemmi(structure: Structure) -> gemmi.Structure:
    """A gemmi structure of one model, with coordinates to 0.001 Å as in a file."""
    written, model = gemmi.Structure(), gemmi.Model(1)
    written.name = re.sub(r"[^\w-]", "_", structure.name, flags=re.ASCII) or "structure"
    written.resolution = structure.resolution or 0.0
    written.spacegroup_hm = "P 1"
    if structure.entry:
        written.info["_entry.id"] = structure.entry.upper()
    if structure.predicted:
        written.info["_exptl.method"] = "THEORETICAL MODEL"
    if structure.date:
        written.info["_pdbx_database_status.recvd_initial_deposition_date"] = structure.date
    # Copies of a sequence are one entity, as in the archive. gemmi's time grows with the square of their number.
    entities: dict[str, tuple[str, list[str]]] = {}
    for index, chain in enumerate(structure.chains):
        name, subchains = entities.setdefault(chain.deposited_sequence or chain.sequence, (str(len(entities) + 1), []))
        subchains.append(_subchain_name(index))
        model.add_chain(_to_gemmi_chain(chain, subchains[-1], name))
    for sequence, (name, subchains) in entities.items():
        entity = gemmi.Entity(name)
        entity.entity_type, entity.polymer_type = gemmi.EntityType.Polymer, gemmi.PolymerType.PeptideL
        entity.subchains, entity.full_sequence = subchains, [NAMES[kind] for kind in to_tokens(sequence)]
        written.entities.append(entity)
    written.add_model(model)
    written.assign_label_seq_id(force=False)
    return written


def _subchain_name(index: int) -> str:
    """A, B, ..., Z, AA, BA, ..., as the archive counts."""
    return chr(ord("A") + index % 26) + (_subchain_name(index // 26 - 1) if index >= 26 else "")


def _to_gemmi_chain(chain: Chain, subchain: str, entity: str) -> gemmi.Chain:
    written, atom, mask = gemmi.Chain(chain.name), gemmi.Atom(), chain.mask & ATOM_EXISTS[chain.aatype]
    positions = starmap(gemmi.Position, chain.positions[mask].astype(float).round(3).tolist())
    labels = chain.sequence_numbers if chain.deposited_sequence else np.arange(len(chain)) + 1
    for index, (kind, present) in enumerate(zip(chain.aatype.tolist(), mask.tolist(), strict=True)):
        residue = gemmi.Residue()
        residue.name, residue.het_flag = NAMES[kind], "A"
        residue.seqid = gemmi.SeqId(int(chain.numbers[index]), chain.insertion_codes[index] or " ")
        residue.entity_type, residue.entity_id, residue.subchain = gemmi.EntityType.Polymer, entity, subchain
        if labels is not None:
            residue.label_seq = int(labels[index])
        atom.b_iso = float(chain.b_factors[index])
        for name in compress(ATOM_NAMES[kind], present):
            atom.name, atom.element, atom.pos = name, _ELEMENTS[name[0]], next(positions)
            residue.add_atom(atom)
        written.add_residue(residue)
    return written
