"""Protein chains to mmCIF or PDB."""

import gzip
import re
from itertools import compress, starmap
from pathlib import Path

import gemmi
import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, write_bytes
from foldlab.structure.record import Chain, Structure
from foldlab.structure.residues import ATOM_EXISTS, ATOM_NAMES, NAMES, to_tokens

_ELEMENTS = {symbol: gemmi.Element(symbol) for symbol in "CNOS"}


def write_structure(structure: Structure, path: StrPath) -> None:
    """Write mmCIF or PDB, by the extension, gzipped if the name ends in `.gz`. Masked atoms are left out."""
    write_bytes(Path(path), structure_bytes(structure, Path(path)))


def structure_bytes(structure: Structure, path: Path) -> bytes:
    """The content of a file of that name."""
    extension = Path(path.name.lower().removesuffix(".gz")).suffix
    if not all(np.isfinite(chain.positions[chain.mask]).all() for chain in structure.chains):
        raise UserError(f"{path} was not written: some coordinates are not finite.")
    if extension in (".cif", ".mmcif"):
        text = _mmcif_text(structure)
    elif extension in (".pdb", ".ent"):
        _require_pdb_limits(structure, path)
        text = _to_gemmi(structure).make_pdb_string()
    else:
        raise UserError(f"{path}: a structure can be written as .cif or .pdb.")
    return gzip.compress(text.encode(), mtime=0) if path.suffix.lower() == ".gz" else text.encode()


def structure_extension(format: str) -> str:
    """For a command's `--format`."""
    if format.lower() not in ("cif", "pdb"):
        raise UserError(f"The format {format!r} is neither cif nor pdb.")
    return format.lower()


def _mmcif_text(structure: Structure) -> str:
    written = _to_gemmi(structure)
    document = written.make_mmcif_document(gemmi.MmcifOutputGroups(True, auth_all=True))
    if structure.resolution:
        refinement = {"entry_id": written.name, "pdbx_refine_id": "unknown", "ls_d_res_high": structure.resolution}
        document[0].set_pairs("_refine.", refinement)
    # DSSP and the archive's other programs find a chain's residues through this table, which gemmi does not write.
    columns = [
        "asym_id",
        "entity_id",
        "seq_id",
        "mon_id",
        "pdb_mon_id",
        "pdb_seq_num",
        "pdb_strand_id",
        "pdb_ins_code",
        "hetero",
    ]
    scheme = document[0].init_mmcif_loop("_pdbx_poly_seq_scheme.", columns)
    entities = {entity.name: entity for entity in written.entities}
    for chain in written[0]:
        subchain, entity = chain[0].subchain, entities[chain[0].entity_id]
        resolved = {residue.label_seq: residue.seqid for residue in chain}
        for number, name in enumerate(entity.full_sequence, 1):
            seqid = resolved.get(number)
            author_number, code = (str(seqid.num), seqid.icode.strip() or ".") if seqid else ("?", ".")
            place = [subchain, entity.name, str(number), name, name]
            scheme.add_row([*place, author_number, gemmi.cif.quote(chain.name), code, "n"])
    return document.as_string()


def _require_pdb_limits(structure: Structure, path: Path) -> None:
    for chain in structure.chains:
        atoms = chain.positions[chain.mask]
        limits = {
            "name": len(chain.name) <= 2,
            "residue numbers": chain.numbers.min() >= -999 and chain.numbers.max() <= 9999,
            "coordinates": atoms.min() > -999.999 and atoms.max() < 9999.999,
        }
        if exceeded := [what for what, fits in limits.items() if not fits]:
            raise UserError(f"{path}: PDB columns cannot hold the {exceeded[0]} of chain {chain.name}. Write mmCIF.")


def _to_gemmi(structure: Structure) -> gemmi.Structure:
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
