"""Protein chains to mmCIF or PDB."""

import gzip
from pathlib import Path

import gemmi
import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, write_bytes
from foldlab.structure.conversion import to_gemmi
from foldlab.structure.record import Structure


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
        text = to_gemmi(structure).make_pdb_string()
    else:
        raise UserError(f"{path}: a structure can be written as .cif or .pdb.")
    return gzip.compress(text.encode(), mtime=0) if path.suffix.lower() == ".gz" else text.encode()


def structure_extension(format: str) -> str:
    """For a command's `--format`."""
    if format.lower() not in ("cif", "pdb"):
        raise UserError(f"The format {format!r} is neither cif nor pdb.")
    return format.lower()


def _mmcif_text(structure: Structure) -> str:
    written = to_gemmi(structure)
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
