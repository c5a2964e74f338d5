"""Scoring two structures: which chain goes with which, and which metrics apply."""

from typing import NotRequired, cast

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.workers import map_threads
from foldlab.scoring.foldscore import BACKBONE_SLOTS, CA_SLOT, METRICS, Comparison, Metrics
from foldlab.structure.pairing import pair_residues, transfer_atoms
from foldlab.structure.record import Chain, Structure
from foldlab.structure.residues import ATOM_EXISTS, ATOM_NAMES, CA, CB, SLOTS, UNKNOWN, C, N, O

MIN_SHARED_SEQUENCE = 0.5
"""Of the shorter chain. Below it, two chains are different proteins."""


class Row(Metrics[float | None]):
    """One chain of the reference. A metric is None where it does not apply, and `reason` then says why."""

    id: str
    chain: str
    model_chain: str | None
    residues: int
    missing_atoms: int
    reason: str | None
    models_in_file: int
    models_in_reference: int
    residue_lddt_ca: NotRequired[list[float | None]]
    """On request, for each residue of the reference's chain."""
    residue_lddt: NotRequired[list[float | None]]


_NO_PAIRS = np.zeros((0, 2), np.int64)
_ALL_SLOTS = np.ones(SLOTS, bool)
_MISSES_COUNT = {
    "gdt_ha_ca",
    "gdt_ts_ca",
    "tm_score",
    "lddt_ca",
    "lddt_backbone_atom14",
    "lddt_atom14",
    "lddt_symmetric",
}
_SLOTS_READ = dict.fromkeys(METRICS, _ALL_SLOTS) | {
    **dict.fromkeys(["gdt_ha_ca", "gdt_ts_ca", "tm_score", "lddt_ca", "rmsd_ca"], CA_SLOT),
    "lddt_backbone_atom14": BACKBONE_SLOTS,
    "bb_atom14": np.isin(np.arange(SLOTS), [N, CA, C]),
    "dipdiff_atom14": np.isin(np.arange(SLOTS), [CA, O]),
}


def score_structures(
    model: Structure | None, reference: Structure, chain: str | None = None, per_residue: bool = False
) -> list[Row]:
    """A row for each chain of the reference, or only `chain`, against the model's chain of the same sequence."""
    targets = [target for target in reference.chains if chain in (None, target.name) and target.mask[:, CA].any()]
    if not targets:
        names = ", ".join(repr(target.name) for target in reference.chains)
        raise UserError(f"The reference has no chain {chain or ''!r} with CA atoms. Its chains are {names}.")
    matches = _match_chains(model.chains, targets) if model else {}
    if model and not matches:
        raise UserError(
            "No chain of the model has the sequence of a chain to be scored, or the length of one that is a bare "
            "backbone. Check that the files belong together."
        )
    models = {"models_in_file": model.models if model else 0, "models_in_reference": reference.models}

    def row(target: Chain) -> Row:
        match, pairs = matches.get(target) or (None, _NO_PAIRS)
        found = _score_chain(target, match, pairs, per_residue)
        return cast(Row, {"id": target.name} | found | models)

    return list((map if len(targets) == 1 else map_threads)(row, targets))


def _match_chains(models: tuple[Chain, ...], targets: list[Chain]) -> dict[Chain, tuple[Chain, np.ndarray]]:
    """One to one: the most similar sequences first, and among copies the same name, then file order."""
    shared: dict[tuple[bytes, bytes], int] = {}
    candidates = []
    for target in targets:
        for model in models:
            key = model.aatype.tobytes(), target.aatype.tobytes()
            if key not in shared:
                source, onto = _pair(model, target).T
                is_bare = model.has_no_sequence or target.has_no_sequence
                shared[key] = int(((model.aatype[source] == target.aatype[onto]) | is_bare).sum())
            share = shared[key] / min(len(model), len(target))
            if share >= MIN_SHARED_SEQUENCE:
                candidates.append(((model.name == target.name and share >= 0.9, shared[key], share), target, model))
    matches: dict[Chain, tuple[Chain, np.ndarray]] = {}
    taken = set()
    for _, target, model in sorted(candidates, key=lambda candidate: candidate[0], reverse=True):
        if target not in matches and model not in taken:
            matches[target] = model, _pair(model, target)
            taken.add(model)
    return matches


def _pair(model: Chain, target: Chain) -> np.ndarray:
    """A bare backbone has no sequence to pair by, so it goes in order with a chain of its own length, and no other."""
    is_alike = model.has_no_sequence and target.has_no_sequence and model.aatype[0] == target.aatype[0]
    if (model.has_no_sequence or target.has_no_sequence) and not is_alike:
        return pair_residues(target, target) if len(model) == len(target) else _NO_PAIRS
    return pair_residues(model, target)


def _score_chain(reference: Chain, model: Chain | None, pairs: np.ndarray, per_residue: bool) -> dict[str, object]:
    unresolved = np.cumsum(_unresolved(reference, model, pairs))
    rows = np.arange(len(reference)) + unresolved[:-1]
    aatype = np.full(len(reference) + unresolved[-1], UNKNOWN)
    aatype[rows] = reference.aatype
    truth, mask = transfer_atoms(reference, aatype, np.c_[np.arange(len(reference)), rows])
    positions, present = transfer_atoms(model or reference, aatype, np.c_[pairs[:, 0], rows[pairs[:, 1]]])
    comparison = Comparison.of(positions, truth, mask, aatype, present)
    values, by_residue = comparison.scores(), comparison.residue_scores() if per_residue else {}

    missing = (mask & ~present)[rows]
    absent = _absent_slots(reference)
    scores = {
        name: None
        if (slots & absent).any() or (name not in _MISSES_COUNT and (missing & slots).any())
        else values[name]
        for name, slots in _SLOTS_READ.items()
    }
    return {
        "chain": reference.name,
        "model_chain": model.name if model else None,
        "residues": int(reference.mask[:, CA].sum()),
        "missing_atoms": int(missing.sum()),
        **scores,
        "reason": _reason(reference, model, missing, absent),
        **{name: np.ma.masked_invalid(own[rows]).tolist() for name, own in by_residue.items()},
    }


def _unresolved(reference: Chain, model: Chain | None, pairs: np.ndarray) -> np.ndarray:
    """(L + 1,) how many residues the reference lacks before each of its own, and at its end.

    They become masked rows, as in a benchmark's labels, so that a file scores as its arrays would.
    """
    counts = np.zeros(len(reference) + 1, np.int64)
    if model is not None:
        source, target = np.concatenate([[[-1, -1]], pairs, [[len(model), len(reference)]]]).T
        counts[target[1:]] = np.maximum(0, np.diff(source) - np.diff(target))
        # Where both chains break, the loop's length is unknown; any length from two up scores alike.
        both_break = np.r_[False, model.breaks][pairs[:, 0]] & np.r_[False, reference.breaks][pairs[:, 1]]
        counts[pairs[both_break & (counts[pairs[:, 1]] == 0), 1]] = 2
    return counts


def _absent_slots(reference: Chain) -> np.ndarray:
    """(14,) the kinds of atom that a CA-only or backbone-only reference lacks throughout."""
    absent = ~reference.mask.any(0) & BACKBONE_SLOTS
    has_side_chains = reference.has_no_sequence or ATOM_EXISTS[reference.aatype, CB + 1 :].any()
    absent[CB + 1 :] = has_side_chains and not reference.mask[:, CB + 1 :].any()
    return absent


def _reason(reference: Chain, model: Chain | None, missing: np.ndarray, absent: np.ndarray) -> str | None:
    """Why FoldScore is null."""
    if model is None:
        return "The model lacks this chain, so every atom is a miss."
    if missing.any():
        residue, slot = np.argwhere(missing)[0]
        return (
            f"The model lacks {missing.sum()} of the reference's {reference.mask.sum()} atoms, the first being "
            f"{ATOM_NAMES[reference.aatype[residue]][slot]} of {reference.residue_label(residue)}. "
            "They count as misses in lDDT, GDT and TM-score."
        )
    if absent.any():
        return f"The reference has {'CA atoms only' if absent[N] else 'no O atoms' if absent[O] else 'no side chains'}."
    return None
