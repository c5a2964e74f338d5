"""Structure files to gemmi's in-memory form."""

import io
import re
from pathlib import Path
from typing import NamedTuple

import gemmi

from foldlab.base.errors import UserError, missing_extra, one_line
from foldlab.base.files import read_bytes, read_text, split_name
from foldlab.structure.reading.pdb_text import parse_pdb

# gemmi's own detection cannot be had together with its options for PDB files.
_MMCIF = re.compile(r"(?:\s|#.*+)*+(?i:data_)")
_NEEDED_COLUMNS = {"id": "1", "type_symbol": "X", "label_alt_id": ".", "B_iso_or_equiv": "0"}
"""Without the first three gemmi finds no atoms, and without the last it makes one up."""
_SAME_COLUMNS = ("asym_id", "comp_id", "atom_id")
_MODEL_CIF = ("_ma_data", "_ma_model_list", "_ma_qa_metric")
_PREDICTED = re.compile(r"(?i)THEORETICAL MODEL|\b(?:ALPHAFOLD|ESMFOLD)\b.*\bPREDICTION")


class Parsed(NamedTuple):
    structure: gemmi.Structure
    """With the first model alone."""
    models: int
    predicted: str | None
    """What in the header says so."""


def parse_file(path: Path) -> Parsed:
    """The content tells PDB from mmCIF, whatever the file's name."""
    try:
        if split_name(path)[1] == ".bcif":
            return _from_block(_read_binary_cif(path))
        text = read_text(path)
        if _MMCIF.match(text):
            return _from_block(_read_mmcif(text, path))
        structure, models = parse_pdb(text, path)
        is_casp = text.startswith("PFRMAT")
        return Parsed(structure, models, "it is in CASP's format" if is_casp else stated_prediction(structure))
    except UserError:
        raise
    except (RuntimeError, ValueError, IndexError) as error:
        raise UserError(f"{path} is not a valid structure file: {one_line(error)}") from error


def stated_prediction(structure: gemmi.Structure) -> str | None:
    info = dict(structure.info)
    found = _PREDICTED.search(info.get("_exptl.method") or info.get("_struct.title", ""))
    return f"its header says {found[0]}" if found else None


def _read_mmcif(text: str, path: Path) -> gemmi.cif.Block:
    document = gemmi.cif.read_string(text.encode("ascii", "replace"))
    blocks = [block for block in document if block.find_values("_atom_site.Cartn_x")]
    if not blocks:
        raise UserError(f"{path} holds no atoms: it has no _atom_site table.")
    return blocks[0]


def _from_block(block: gemmi.cif.Block) -> Parsed:
    if atoms := block.find_mmcif_category("_atom_site.").loop:
        for name, value in _NEEDED_COLUMNS.items():
            if not block.find_values(f"_atom_site.{name}"):
                atoms.add_columns([f"_atom_site.{name}"], value)
        for name in _SAME_COLUMNS:
            if not block.find_values(f"_atom_site.label_{name}") and (
                own := block.find_values(f"_atom_site.auth_{name}")
            ):
                own.tag = f"_atom_site.label_{name}"
    structure = gemmi.make_structure_from_block(block)
    models = len(structure)
    del structure[1:]
    is_model_cif = any(name.startswith(_MODEL_CIF) for name in block.get_mmcif_category_names())
    return Parsed(structure, models, "it is in ModelCIF" if is_model_cif else stated_prediction(structure))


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
