"""The backbone that tokens stand for, and the layout that comes back with it."""

from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Self

import numpy as np

from foldlab.base.errors import UserError, plural
from foldlab.structure.record import MAX_COORDINATE, Chain, Structure, find_breaks
from foldlab.structure.residues import SLOTS, O, to_letters, to_tokens
from foldlab.structure.superposition import rmsd

ATOMS = 4
"""N, CA, C and O."""
MAX_RESIDUES = 1_000_000


@dataclass(frozen=True)
class Layout:
    """All that is not geometry, for the L coded residues of all chains together."""

    name: str
    sequence: str
    chain_names: list[str]
    chain_lengths: list[int]
    segment_lengths: list[int]
    """A segment is a stretch of one chain without a break."""
    numbers: list[int]
    insertion_codes: str
    """A character for each residue, with a space for none; or empty."""
    uncoded: list[str]
    """The residues that lack N, CA or C, such as `A:K27`."""

    @classmethod
    def of_unknown_chain(cls, name: str, length: int) -> Self:
        return cls(name, "X" * length, ["A"], [length], [length], list(range(1, length + 1)), "", [])

    @property
    def segments(self) -> list[slice]:
        return _slices(self.segment_lengths)

    @property
    def chains(self) -> list[slice]:
        return _slices(self.chain_lengths)


@dataclass(frozen=True, eq=False)
class Backbone:
    """The N, CA, C and O atoms of a structure, which is what tokens stand for."""

    layout: Layout
    """Its name, chains, sequence and numbering."""
    atoms: np.ndarray
    """(L, 4, 3) float64 in Å. A missing oxygen is NaN."""

    @classmethod
    def of(cls, structure: Structure) -> Self:
        """From all chains of a structure, less the residues that lack N, CA or C."""
        atoms, types, codes, numbers, lengths, segments, uncoded = [], [], [], [], {}, [], []
        for chain in structure.chains:
            whole = np.asarray(chain.mask[:, :O].all(-1))
            uncoded += [f"{chain.name}:{chain.residue_label(int(index))}" for index in np.flatnonzero(~whole)]
            if not whole.any():
                continue
            positions, mask = chain.positions[whole, :ATOMS], chain.mask[whole, :ATOMS]
            atoms.append(np.where(mask[..., None], positions.astype(np.float64), np.nan))
            types.append(chain.aatype[whole])
            codes += chain.insertion_codes[whole].tolist()
            numbers += chain.numbers[whole].tolist()
            lengths[chain.name] = len(positions)
            segments += np.diff(
                np.flatnonzero(find_breaks(positions, mask)), prepend=-1, append=len(positions) - 1
            ).tolist()
        if not atoms:
            raise UserError(f"{structure.name} has no residue with N, CA and C atoms, so nothing can be coded.")
        if len(numbers) > MAX_RESIDUES:
            raise UserError(f"{structure.name} has {len(numbers):,} residues, and the limit is {MAX_RESIDUES:,}.")
        inserted = "".join(code or " " for code in codes) if any(codes) else ""
        sequence = to_letters(np.concatenate(types))
        layout = Layout(
            structure.name, sequence, list(lengths), list(lengths.values()), segments, numbers, inserted, uncoded
        )
        return cls(layout, np.concatenate(atoms))

    def __len__(self) -> int:
        return len(self.atoms)

    def __repr__(self) -> str:
        layout = self.layout
        return f"<Backbone {layout.name}: {plural(len(layout.chain_names), 'chain')}, {plural(len(self), 'residue')}>"

    def require_finite(self) -> None:
        """Only an oxygen may be NaN, and then as a whole."""
        is_sound = (np.abs(self.atoms) < MAX_COORDINATE).all(-1)
        is_sound[:, O] |= np.isnan(self.atoms[:, O]).all(-1)
        if not is_sound.all():
            raise UserError(
                f"{self.layout.name}: residue {is_sound.all(-1).argmin() + 1} has a coordinate that is not finite. "
                "Leave out the residues that lack N, CA or C."
            )

    def renamed(self, name: str) -> Self:
        return replace(self, layout=replace(self.layout, name=name))

    def cropped(self, start: int, stop: int) -> Self:
        """Of the joined chains."""
        layout, part = self.layout, slice(start, stop)
        chains, segments = (
            np.diff(np.clip(np.cumsum([0, *lengths]), start, stop))
            for lengths in (layout.chain_lengths, layout.segment_lengths)
        )
        layout = replace(
            layout,
            sequence=layout.sequence[part],
            chain_names=[name for name, length in zip(layout.chain_names, chains, strict=True) if length],
            chain_lengths=chains[chains > 0].tolist(),
            segment_lengths=segments[segments > 0].tolist(),
            numbers=layout.numbers[part],
            insertion_codes=layout.insertion_codes[part],
        )
        return replace(self, layout=layout, atoms=self.atoms[part])

    def to_structure(self) -> Structure:
        """A structure without side chains, to write or to score."""
        layout, size = self.layout, len(self)
        positions, mask = np.zeros((size, SLOTS, 3), np.float32), np.zeros((size, SLOTS), bool)
        mask[:, :ATOMS] = ~np.isnan(self.atoms[..., 0])
        np.copyto(positions[:, :ATOMS], self.atoms, "same_kind", where=mask[:, :ATOMS, None])
        codes = (
            np.array([code.strip() for code in layout.insertion_codes]) if layout.insertion_codes else np.full(size, "")
        )
        columns = (
            to_tokens(layout.sequence),
            positions,
            mask,
            np.array(layout.numbers),
            codes,
            np.zeros(size, np.float32),
        )
        chains = (
            Chain(name, *(column[part] for column in columns))  # type: ignore[arg-type]
            for name, part in zip(layout.chain_names, layout.chains, strict=True)
        )
        return Structure(layout.name, tuple(chains))


def _slices(lengths: list[int]) -> list[slice]:
    return [slice(stop - length, stop) for length, stop in zip(lengths, accumulate(lengths), strict=True)]


def backbone_rmsd(model: Backbone, truth: Backbone) -> float:
    """Over N, CA, C and O of every residue that has them, after one superposition of all chains."""
    present = ~np.isnan(truth.atoms[..., 0])
    return rmsd(model.atoms[present], truth.atoms[present])
