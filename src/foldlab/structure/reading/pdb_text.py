"""PDB files as simulation, design and prediction programs write them, put into the form that gemmi reads."""

import re
from collections import defaultdict
from pathlib import Path

import gemmi

from foldlab.base.errors import UserError
from foldlab.structure.residues import NAMES

# Columns 77-80 give elements and charges, which atom names imply; files from the 1990s keep line numbers there.
_COLUMNS = 76
_ATOM = r"\n(?:ATOM[ \d]{2}|HETATM)"
_ATOM_LINE = re.compile(r"\n(?:ATOM|HETA).*", re.IGNORECASE)
# gemmi knows a record by four letters in any case, so it would take Rosetta's `model_score` for a model.
_RECORDS = r"(?:ATOM|TER|END|ENDMDL)(?![A-Z_])|MODEL[ \t]*[\d\n]|HETATM"
_HEADERS = "HEADER|REMARK|SEQRES|MODRES|CRYST1|EXPDTA|TITLE "
_OTHER_LINE = re.compile(rf"\n(?!{_RECORDS}|{_HEADERS}).*", re.IGNORECASE)
_END = re.compile(r"\n(?i:END)(?=\s).*")
_MODEL_EDGE = re.compile(r"\n(?i:ENDMDL|MODEL).*")
_TER = re.compile(r"\n(?i:TER)")
# gemmi reads an overflowed or shifted coordinate as 0.
_BAD_COORDINATES = re.compile(rf"{_ATOM}(?!.{{24}}[-+\d. ]{{24}}).*")
# Refinement programs state the resolution in this remark alone.
_REFINED_RESOLUTION = re.compile(r"\nREMARK   3 +RESOLUTION RANGE HIGH \(ANGSTROMS\) *: *(\d+\.\d+)")
_FILLS_COLUMN_21 = re.compile(rf"({_ATOM}.{{11}})(.{{3}}\S)(.)")
_STATES = re.compile(rf"(LYS|HIS|ASP|GLU|CYS|ARG|TYR|SER|THR).|[NC]({'|'.join(NAMES)}|HI[DEP]|CY[XM])")
"""Names of four letters: a protonation state, or Amber's for a chain's end."""


def parse_pdb(text: str, path: Path) -> tuple[gemmi.Structure, int]:
    """The first model, and the number of models."""
    first, models = _first_model(_OTHER_LINE.sub("", f"\n{text}\n") + "\n")
    if bad := _BAD_COORDINATES.search(first):
        line = f"\n{text}\n".partition(f"{bad[0]}\n")[0].count("\n") + 1
        raise UserError(
            f"{path}, line {line}: columns 31-54 must hold three finite coordinates, not {bad[0][31:55]!r}."
        )
    # One byte a character keeps the columns in place.
    parsed = gemmi.read_pdb_string(
        _with_short_names(first)[1:].encode("ascii", "replace"),
        max_line_length=_COLUMNS,
        split_chain_on_ter=_goes_on_after_ter(first),
    )
    if not parsed.resolution and (refined := _REFINED_RESOLUTION.search(first)):
        parsed.resolution = float(refined[1])
    return parsed, models


def _first_model(text: str) -> tuple[str, int]:
    """After END comes a file that was joined on or, if its atoms have the same names, a trajectory's next frame."""
    header, blocks, models = "", list[str](), 1
    for block in _END.split(text):
        parts = _MODEL_EDGE.split(block)
        with_atoms = [part for part in parts if _ATOM_LINE.search(part)]
        if not blocks:
            header += "".join(parts[: parts.index(with_atoms[0])] if with_atoms else parts)
        if blocks and with_atoms and _atom_names(with_atoms[0]) == _atom_names(blocks[0]):
            models += len(with_atoms)
        elif with_atoms:
            # A later file's header is not about the whole.
            blocks.append(with_atoms[0][_first_atom(with_atoms[0]) if blocks else 0 :])
            models = max(models, len(with_atoms))
    return header + "\nTER".join(blocks) + "\n", models


def _first_atom(text: str) -> int:
    return next(_ATOM_LINE.finditer(text)).start()


def _atom_names(text: str) -> list[str]:
    """Of the CA atoms, since the solvent may differ between frames."""
    return [line[18:28] + line[73:77] for line in _ATOM_LINE.findall(text) if line[13:17].strip() == "CA"]


def _goes_on_after_ter(text: str) -> bool:
    """Only then is gemmi told to split there, because it then no longer takes what follows TER for ligands."""
    after = 0
    while (ter := _TER.search(text, after)) and (after := text.find("\nATOM", ter.end())) >= 0:
        before = text.rfind("\nATOM", 0, ter.start())
        if before >= 0 and text[before + 22 : before + 23] == text[after + 22 : after + 23]:
            return True
    return False


def _with_short_names(text: str) -> str:
    """Column 21 holds a residue's fourth letter, or the first of a chain's two. A chain has all kinds of residue."""
    names = defaultdict(set)
    for _, name, chain in set(_FILLS_COLUMN_21.findall(text)):
        names[name[3] + chain].add(name)
    is_chain = {
        chain: any(name[:3] in NAMES and not _STATES.fullmatch(name) for name in found)
        for chain, found in names.items()
    }

    def shorten(found: re.Match[str]) -> str:
        start, name, chain = found.groups()
        if is_chain[name[3] + chain] or not (state := _STATES.fullmatch(name)):
            return found[0]
        return f"{start}{state[1] or state[2]} {chain}"

    return _FILLS_COLUMN_21.sub(shorten, text) if names else text
