"""FoldToken's JSON Lines: a structure to a line, and its `vqid` form for tokens."""

import re
from itertools import accumulate

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import parse_json
from foldlab.structure.record import MAX_COORDINATE, Chain, Structure
from foldlab.structure.residues import ATOM_NAMES, SLOTS, to_tokens
from foldlab.tokenizers.backbone import ATOMS, Backbone
from foldlab.tokenizers.records import Line, TokenRecord

_NAMES = ATOM_NAMES[0][:ATOMS]
_ALPHABET = "ACDEFGHIKLMNPQRSTVWY"


def parse_structure(line: str) -> Structure:
    """A missing atom is NaN or null. Residues are numbered from 1 in each chain."""
    entry = parse_json(line, "It")
    try:
        name, sequence, coordinates = str(entry.get("name") or entry["title"]), entry["seq"], entry.get("coords", entry)
        atoms = np.stack([np.array(coordinates[atom], np.float64) for atom in _NAMES], 1)
        lengths = {
            str(chain): int(length) for chain, length in (entry.get("chain_length") or {"A": len(sequence)}).items()
        }
        aatype = to_tokens(sequence).clip(max=20)
    except KeyError as error:
        raise UserError(
            f"It lacks the key {error}. A structure needs name, seq, and coords with N, CA, C and O."
        ) from error
    except (AttributeError, TypeError, ValueError, OverflowError) as error:
        raise UserError(f"It is not a structure in FoldToken's form: {error}.") from error
    if stray := re.search("[^A-Za-z]", sequence):
        raise UserError(f"In {name}, seq holds {stray[0]!r}, which is no residue's letter.")
    if atoms.shape != (len(sequence), ATOMS, 3) or sum(lengths.values()) != len(sequence) or min(lengths.values()) < 0:
        raise UserError(f"In {name}, seq, coords and chain_length do not have the same number of residues.")
    if (np.abs(atoms) >= MAX_COORDINATE).any():
        raise UserError(f"{name} has a coordinate that is infinite or beyond 10^6 Å.")
    positions, mask = np.zeros((len(atoms), SLOTS, 3), np.float32), np.zeros((len(atoms), SLOTS), bool)
    mask[:, :ATOMS] = ~np.isnan(atoms).any(-1)
    positions[mask] = atoms[mask[:, :ATOMS]]
    chains = []
    for (chain, length), stop in zip(lengths.items(), accumulate(lengths.values()), strict=True):
        part, plain = (
            slice(stop - length, stop),
            (np.arange(length) + 1, np.full(length, ""), np.zeros(length, np.float32)),
        )
        chains.append(Chain(chain, aatype[part], positions[part], mask[part], *plain))
    return Structure(name, tuple(chains))


def structure_line(backbone: Backbone) -> Line:
    layout = backbone.layout
    return {
        "name": layout.name,
        "seq": layout.sequence,
        "coords": dict(zip(_NAMES, backbone.atoms.round(3).transpose(1, 0, 2).tolist(), strict=True)),
        "chain_length": dict(zip(layout.chain_names, layout.chain_lengths, strict=True)),
    }


def vqid_line(record: TokenRecord) -> Line:
    """It has no room for placements, and no letter for an unknown residue, which becomes 0 as in FoldToken."""
    layout = record.layout
    chains = np.repeat(np.arange(len(layout.chain_lengths)) + 1, layout.chain_lengths).tolist()
    letters = [max(0, _ALPHABET.find(letter)) for letter in layout.sequence]
    return {layout.name: {"vqid": record.tokens.tolist(), "seq": letters, "chain": chains}}
