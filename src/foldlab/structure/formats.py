"""Structure files to gemmi's in-memory form."""

import io
import re
from pathlib import Path

import gemmi

from foldlab.base.errors import UserError, missing_extra, one_line
from foldlab.base.files import read_bytes, read_text, split_name

EXTENSIONS = (".cif", ".mmcif", ".bcif", ".pdb", ".ent")
"""Richest format first."""

# Columns 77-80 give elements and charges, which atom names imply; files from the 1990s keep line numbers there.
_PDB_COLUMNS = 76
# gemmi reads an overflowed or shifted coordinate as 0.
_BAD_COORDINATES = re.compile(r"\n(?:ATOM  |HETATM)(?!.{24}[-+\d. ]{24})")
# Refinement programs state the resolution in this remark alone.
_REFINED_RESOLUTION = re.compile(r"\nREMARK   3 +RESOLUTION RANGE HIGH \(ANGSTROMS\) *: *(\d+\.\d+)")


def is_structure_file(path: Path) -> bool:
    return split_name(path)[1] in EXTENSIONS


def parse_file(path: Path) -> gemmi.Structure:
    if not is_structure_file(path):
        raise UserError(
            f"{path} is not a structure file: its name must end in {', '.join(EXTENSIONS)}, or those and .gz."
        )
    extension = split_name(path)[1]
    try:
        if extension == ".bcif":
            return gemmi.make_structure_from_block(_read_binary_cif(path))
        return _read_pdb(path) if extension in (".pdb", ".ent") else _read_mmcif(path)
    except UserError:
        raise
    except (RuntimeError, ValueError, IndexError) as error:
        raise UserError(f"{path} is not a valid {extension} file: {one_line(error)}") from error


def _read_pdb(path: Path) -> gemmi.Structure:
    text = "\n" + read_text(path)
    if bad := _BAD_COORDINATES.search(text):
        line = text.count("\n", 0, bad.end())
        found = text[bad.start() + 1 :].partition("\n")[0][30:54]
        raise UserError(f"{path}, line {line}: columns 31-54 must hold three finite coordinates, not {found!r}.")
    # One byte a character keeps the columns in place.
    parsed = gemmi.read_pdb_string(text[1:].encode("ascii", "replace"), max_line_length=_PDB_COLUMNS)
    if not parsed.resolution and (refined := _REFINED_RESOLUTION.search(text)):
        parsed.resolution = float(refined[1])
    return parsed


def _read_mmcif(path: Path) -> gemmi.Structure:
    document = gemmi.cif.read_string(read_text(path).encode("ascii", "replace"))
    blocks = [block for block in document if block.find_values("_atom_site.Cartn_x")]
    if not blocks:
        raise UserError(f"{path} holds no atoms: it has no _atom_site table.")
    return gemmi.make_structure_from_block(blocks[0])


def _read_binary_cif(path: Path) -> gemmi.cif.Block:
    try:
        from biotite import DeserializationError
        from biotite.structure.io.pdbx import BinaryCIFFile
    except ImportError as error:
        raise missing_extra(f"{path}: BinaryCIF", "bcif") from error

    block = gemmi.cif.Block("structure")
    content = io.BytesIO(read_bytes(path))
    try:
        for name, category in BinaryCIFFile.read(content).block.items():
            columns = {key: column.as_array(str).tolist() for key, column in category.items()}
            quoted = {
                key: [v if v in ("?", ".") else gemmi.cif.quote(v) for v in texts] for key, texts in columns.items()
            }
            block.set_mmcif_category(f"_{name}", quoted, raw=True)
    except (DeserializationError, KeyError, TypeError) as error:
        raise ValueError(error) from error
    return block
