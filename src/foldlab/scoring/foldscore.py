"""FoldScore (NanoFold, section 4.3), its components, and the standard metrics beside it."""

from dataclasses import dataclass
from typing import Self, TypedDict

import numpy as np

from foldlab.base.errors import UserError
from foldlab.scoring.angles import backbone_score, dipdiff_score, side_chain_score
from foldlab.scoring.contacts import contact_scores
from foldlab.scoring.global_fit import gdt, tm_score
from foldlab.scoring.lddt import lddt, lddt_by_residue, symmetric_lddt
from foldlab.structure.record import MAX_COORDINATE
from foldlab.structure.residues import ATOM_EXISTS, CA, CB, SLOTS, UNKNOWN
from foldlab.structure.superposition import rmsd

SCORER_VERSION = 1
"""Raised whenever a score can change by more than rounding."""

WEIGHTS = {
    "gdt_ha_ca": 0.25,
    "lddt_atom14": 0.09375,
    "cad_atom14": 0.09375,
    "sg_atom14": 0.09375,
    "sc_atom14": 0.09375,
    "molprobity_clash_atom14": 0.125,
    "bb_atom14": 0.125,
    "dipdiff_atom14": 0.125,
}


class Metrics[Value](TypedDict):
    """The official scorer's twelve, and three standard ones. docs/scoring.md defines them."""

    foldscore: Value
    gdt_ha_ca: Value
    lddt_atom14: Value
    cad_atom14: Value
    sg_atom14: Value
    sc_atom14: Value
    molprobity_clash_atom14: Value
    bb_atom14: Value
    dipdiff_atom14: Value
    gdt_ts_ca: Value
    lddt_ca: Value
    lddt_backbone_atom14: Value
    tm_score: Value
    rmsd_ca: Value
    lddt_symmetric: Value


METRICS = tuple(Metrics.__annotations__)
OFFICIAL_METRICS = METRICS[:12]

CA_SLOT, BACKBONE_SLOTS = np.arange(SLOTS) == CA, np.arange(SLOTS) < CB
Scores = dict[str, float]


@dataclass(frozen=True, eq=False)
class Comparison:
    """One chain's model and reference as atom14 arrays, checked and ready for the kernels."""

    model: np.ndarray
    reference: np.ndarray
    mask: np.ndarray
    present: np.ndarray
    aatype: np.ndarray

    @classmethod
    def of(
        cls,
        model: np.ndarray,
        reference: np.ndarray,
        mask: np.ndarray,
        aatype: np.ndarray,
        present: np.ndarray | None = None,
    ) -> Self:
        """`present` (L, 14) marks the atoms that the model has; by default, all."""
        aatype = np.minimum(np.asarray(aatype, np.int64), UNKNOWN)
        shape = (len(aatype), SLOTS, 3)
        if (np.shape(model), np.shape(reference), np.shape(mask)) != (shape, shape, shape[:2]):
            raise UserError(
                f"{len(aatype)} residues need a model and a reference of shape {shape} and a mask of {shape[:2]}, "
                f"not {np.shape(model)}, {np.shape(reference)} and {np.shape(mask)}."
            )
        mask = np.asarray(mask, bool) & ATOM_EXISTS[aatype]
        if not mask[:, CA].any():
            raise UserError("The reference has no CA atom, so there is nothing to score.")
        present = ATOM_EXISTS[aatype] if present is None else np.ascontiguousarray(present, bool)
        return cls(_finite(model, present, "model"), _finite(reference, mask, "reference"), mask, present, aatype)

    def official_scores(self) -> Scores:
        """Where the model lacks atoms, only lDDT and GDT have a meaning."""
        arrays = self.model, self.reference, self.mask
        values: Scores = {}
        values["gdt_ha_ca"], values["gdt_ts_ca"] = gdt(*self._ca_pairs())
        for name, slots in (("lddt_atom14", True), ("lddt_ca", CA_SLOT), ("lddt_backbone_atom14", BACKBONE_SLOTS)):
            values[name] = lddt(self.model, self.reference, self.mask & slots, self.present)
        contacts = contact_scores(*arrays, self.aatype)
        values["cad_atom14"], values["molprobity_clash_atom14"], values["sg_atom14"] = contacts
        values["sc_atom14"] = side_chain_score(*arrays, self.aatype)
        values["bb_atom14"] = backbone_score(*arrays)
        values["dipdiff_atom14"] = dipdiff_score(*arrays)
        values["foldscore"] = sum(weight * values[name] for name, weight in WEIGHTS.items())
        return {name: values[name] for name in OFFICIAL_METRICS}

    def scores(self) -> Scores:
        model, reference, length = self._ca_pairs()
        return self.official_scores() | {
            "tm_score": tm_score(model, reference, length),
            "rmsd_ca": rmsd(model, reference) if len(model) else 0.0,
            "lddt_symmetric": symmetric_lddt(self.model, self.reference, self.mask, self.present, self.aatype),
        }

    def residue_scores(self) -> dict[str, np.ndarray]:
        return {
            name: lddt_by_residue(self.model, self.reference, self.mask & slots, self.present)
            for name, slots in (("residue_lddt_ca", CA_SLOT), ("residue_lddt", True))
        }

    def _ca_pairs(self) -> tuple[np.ndarray, np.ndarray, int]:
        both = self.mask[:, CA] & self.present[:, CA]
        return self.model[both, CA], self.reference[both, CA], int(self.mask[:, CA].sum())


def _finite(positions: np.ndarray, used: np.ndarray, role: str) -> np.ndarray:
    positions = np.where(used[..., None], positions, 0)
    if not np.abs(positions).max() < MAX_COORDINATE:
        residue = np.flatnonzero(~(np.abs(positions) < MAX_COORDINATE).all((1, 2)))[0]
        raise UserError(f"Residue {residue + 1} of the {role} has a coordinate that is NaN, infinite or beyond 10^6 Å.")
    return np.ascontiguousarray(positions, np.float32)


def foldscore(model: np.ndarray, reference: np.ndarray, mask: np.ndarray, aatype: np.ndarray) -> Scores:
    """The official scorer's 12 values for one chain.

    `model` and `reference` are (L, 14, 3) in Å, `mask` (L, 14) marks the reference's resolved atoms, and `aatype`
    is (L,). A wrong shape or a non-finite coordinate is an error. The kernels release the GIL, so threads can
    score several chains at once.
    """
    return Comparison.of(model, reference, mask, aatype).official_scores()


def score_arrays(model: np.ndarray, reference: np.ndarray, mask: np.ndarray, aatype: np.ndarray) -> Scores:
    """Every metric for one chain, by name.

    `model` and `reference` are (L, 14, 3) in Å, `mask` (L, 14) marks the reference's resolved atoms, and `aatype`
    is (L,).
    """
    return Comparison.of(model, reference, mask, aatype).scores()
