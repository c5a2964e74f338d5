"""The gates of NanoFold's section 3.1: what a chain must be to enter a data set."""

from pydantic import Field

from foldlab.base.settings import Settings
from foldlab.structure.record import Chain, Structure
from foldlab.structure.residues import LETTERS


class Gates(Settings):
    """What a chain must be to enter a data set. Lengths are in residues, and the resolution in Å."""

    min_length: int = Field(default=40, ge=1)
    max_length: int = Field(default=256, ge=1)
    max_resolution: float = Field(default=3.0, gt=0)
    monomers_only: bool = False
    single_sequence: bool = False
    """Keep a chain whose alignment is missing or does not match, with its own sequence as the only row."""
    predicted_labels: bool = False
    """Take a predicted structure as a label, where no other file has its id."""


class Excluded(Exception):
    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason, self.detail = reason, detail


def check_origin(structure: Structure, gates: Gates) -> None:
    if structure.predicted and not gates.predicted_labels:
        raise Excluded("predicted", f"{structure.predicted}; pass --predicted-labels to learn from predictions")


def check_resolution(resolution: float | None, gates: Gates) -> None:
    if resolution is not None and resolution > gates.max_resolution:
        raise Excluded("resolution", f"{resolution:g} Å is coarser than {gates.max_resolution:g} Å")


def check_assembly(chain: Chain, gates: Gates) -> None:
    if gates.monomers_only and (chain.assembly_size or 1) > 1:
        raise Excluded("not_monomer", f"its biological assembly has {chain.assembly_size} protein chains")


def check_sequence(sequence: str, gates: Gates) -> None:
    if not gates.min_length <= len(sequence) <= gates.max_length:
        raise Excluded("length", f"{len(sequence)} residues, outside {gates.min_length}-{gates.max_length}")
    if others := set(sequence).difference(LETTERS):
        position = min(map(sequence.index, others)) + 1
        raise Excluded("nonstandard_residue", f"position {position} is not one of the 20 standard amino acids")
