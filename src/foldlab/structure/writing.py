"""Protein chains to mmCIF or PDB."""

import gzip
import re
from pathlib import Path

import gemmi
import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, split_name, write_bytes
from foldlab.structure.record import Chain, Structure
from foldlab.structure.residues import ATOM_NAMES, NAMES, to_tokens

_ELEMENTS = {symbol: gemmi.Element(symbol) for symbol in "CNOS"}


def write_structure(structure: Structure, path: StrPath) -> None:
    """Write mmCIF or PDB, by the extension, gzipped if the name ends in `.gz`. Masked atoms are left out."""
    path = Path(path)
    extension = split_name(path)[1]
    if not all(np.isfinite(chain.positions[chain.mask]).all() for chain in structure.chains):
        raise UserError(f"{path} was not written: some coordinates are not finite.")
    if extension in (".cif", ".mmcif"):
        text = _mmcif_text(structure)
    elif extension in (".pdb", ".ent"):
        _require_pdb_limits(structure, path)
        text = _to_gemmi(structure).make_pdb_string()
    else:
        raise UserError(f"{path}: a structure can be written as .cif or .pdb.")
    write_bytes(path, gzip.compress(text.encode(), mtime=0) if path.suffix.lower() == ".gz" else text.encode())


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
    for chain, entity in zip(written[0], written.entities, strict=True):
        resolved = {residue.label_seq: residue.seqid for residue in chain}
        for number, name in enumerate(entity.full_sequence, 1):
            seqid = resolved.get(number)
            author_number, code = (str(seqid.num), seqid.icode.strip() or ".") if seqid else ("?", ".")
            place = [entity.subchains[0], entity.name, str(number), name, name]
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
    if structure.date:
        written.info["_pdbx_database_status.recvd_initial_deposition_date"] = structure.date
    for index, chain in enumerate(structure.chains):
        entity = gemmi.Entity(str(index + 1))
        entity.entity_type, entity.polymer_type = gemmi.EntityType.Polymer, gemmi.PolymerType.PeptideL
        entity.subchains = [_subchain_name(index)]
        entity.full_sequence = [NAMES[kind] for kind in to_tokens(chain.deposited_sequence or chain.sequence)]
        written.entities.append(entity)
        model.add_chain(_to_gemmi_chain(chain, entity))
    written.add_model(model)
    written.assign_label_seq_id(force=False)
    return written


def _subchain_name(index: int) -> str:
    """A, B, ..., Z, AA, BA, ..., as the archive counts."""
    return chr(ord("A") + index % 26) + (_subchain_name(index // 26 - 1) if index >= 26 else "")


def _to_gemmi_chain(chain: Chain, entity: gemmi.Entity) -> gemmi.Chain:
    written = gemmi.Chain(chain.name)
    positions, mask, subchain = (
        chain.positions.astype(float).round(3).tolist(),
        chain.mask.tolist(),
        entity.subchains[0],
    )
    labels = chain.sequence_numbers if chain.deposited_sequence else np.arange(len(chain)) + 1
    atom = gemmi.Atom()
    for index, kind in enumerate(chain.aatype.tolist()):
        residue = gemmi.Residue()
        residue.name, residue.het_flag = NAMES[kind], "A"
        residue.seqid = gemmi.SeqId(int(chain.numbers[index]), chain.insertion_codes[index] or " ")
        residue.entity_type, residue.entity_id, residue.subchain = entity.entity_type, entity.name, subchain
        if labels is not None:
            residue.label_seq = int(labels[index])
        atom.b_iso = float(chain.b_factors[index])
        for name, position, present in zip(ATOM_NAMES[kind], positions[index], mask[index], strict=False):
            if present:
                atom.name, atom.element, atom.pos = name, _ELEMENTS[name[0]], gemmi.Position(*position)
                residue.add_atom(atom)
        written.add_residue(residue)
    return written
