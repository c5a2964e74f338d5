"""Chain ids, from file names: `<lower-case PDB id>_<author chain name>` where the name allows it."""

import re

from foldlab.structure.record import Chain, Structure

_PDB_NAME = re.compile(r"(?:pdb)?(\d[a-z0-9]{3})(_.+)?", re.IGNORECASE | re.ASCII)


def normal_name(stem: str) -> str:
    """`1ABC_a` as `1abc_a` and `pdb1abc` as `1abc`; any other name as it is."""
    match = _PDB_NAME.fullmatch(stem)
    return match[1].lower() + (match[2] or "") if match else stem


def pdb_entry(name: str) -> str | None:
    """The PDB id that a name or chain id starts with."""
    match = _PDB_NAME.fullmatch(name)
    return match[1].lower() if match else None


def chain_id(structure: Structure, chain: Chain) -> str:
    """The file's name where that already stands for one chain, and otherwise the name with the chain's."""
    name = normal_name(structure.name)
    names_one_chain = len(structure.chains) == 1 and name != pdb_entry(name)
    return name if names_one_chain or not chain.name else f"{name}_{chain.name}"
