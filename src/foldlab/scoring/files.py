"""Scoring structure files: which chain goes with which, and which metrics apply."""

from pathlib import Path
from typing import Any

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, files_below, split_name
from foldlab.base.progress import log, progress
from foldlab.base.workers import map_threads
from foldlab.scoring.foldscore import BACKBONE_SLOTS, CA_SLOT, METRICS, SCORER_VERSION, Comparison
from foldlab.scoring.statistics import bootstrap_interval
from foldlab.structure.formats import is_structure_file
from foldlab.structure.names import chain_id, normal_name
from foldlab.structure.pairing import pair_residues, transfer_atoms
from foldlab.structure.reading import read_structure
from foldlab.structure.record import Chain, Structure
from foldlab.structure.residues import ATOM_EXISTS, ATOM_NAMES, CA, CB, SLOTS, UNKNOWN, C, N, O

MIN_SHARED_SEQUENCE = 0.5
"""Of the shorter chain. Below it, two chains are different proteins."""

Row = dict[str, Any]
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


def score_files(model: StrPath, reference: StrPath, chain: str | None = None) -> dict[str, Any]:
    """Score a model file against a reference file, or a folder of models against references of the same names.

    Every chain of a reference is scored, or only `chain`. Returns `chains`, a row each; their `mean`; and its
    95% bootstrap `interval`. A metric is None where it does not apply, and so is its mean.
    """
    model, reference = Path(model), Path(reference)
    for path in (model, reference):
        if not path.exists():
            raise UserError(f"{path} does not exist.")
    if model.is_dir() != reference.is_dir():
        raise UserError(f"{model} and {reference} must be two files or two folders.")
    if reference.is_dir():
        rows, unused = _score_folders(model, reference, chain)
    else:
        rows, unused = [row for _, row in _score_pair(model, reference, chain)], []
    complete = [name for name in METRICS if all(row[name] is not None for row in rows)]
    table = np.array([[row[name] for name in complete] for row in rows])
    bounds = dict(zip(complete, bootstrap_interval(table).T.tolist(), strict=True)) if len(rows) > 1 else {}
    return {
        "scorer_version": SCORER_VERSION,
        "chains": rows,
        "mean": dict.fromkeys(METRICS) | dict(zip(complete, table.mean(0).tolist(), strict=True)),
        "interval": dict.fromkeys(METRICS) | bounds,
        "unused_files": [str(path) for path in unused],
    }


def score_structures(model: Structure | None, reference: Structure, chain: str | None = None) -> list[Row]:
    """A row for each chain of the reference, or only `chain`, against the model's chain of the same sequence."""
    targets = [target for target in reference.chains if chain in (None, target.name) and target.mask[:, CA].any()]
    if not targets:
        names = ", ".join(repr(target.name) for target in reference.chains)
        raise UserError(f"The reference has no chain {chain or ''!r} with CA atoms. Its chains are {names}.")
    matches = _match_chains(model.chains, targets) if model else {}
    if model and not matches:
        raise UserError(
            "No chain of the model has the sequence of a chain to be scored. Check that the files belong together."
        )
    return list(map_threads(lambda target: _score_chain(target, *matches.get(target, (None, _NO_PAIRS))), targets))


def _score_pair(model: Path | None, reference: Path, chain: str | None) -> list[tuple[str, Row]]:
    """Each row with its chain's id."""
    predicted, truth = read_structure(model) if model else None, read_structure(reference)
    try:
        rows = score_structures(predicted, truth, chain)
    except UserError as error:
        raise UserError(f"{model} against {reference}: {error}") from error
    ids = {target.name: chain_id(truth, target) for target in truth.chains}
    return [(ids[row["chain"]], row) for row in rows]


def _score_folders(model: Path, reference: Path, chain: str | None) -> tuple[list[Row], list[Path]]:
    (models, other_models), (references, other_references) = _files_by_name(model), _files_by_name(reference)
    if not models.keys() & references.keys():
        raise UserError(f"No structure file in {model} has the name of one in {reference}.")
    if lacking := [name for name in references if name not in models]:
        log.warning(f"References without a model score 0: {len(lacking)}, such as {references[lacking[0]]}.")
    unused = [path for name, path in models.items() if name not in references] + other_models + other_references
    if unused:
        log.warning(
            f"Files that are not structures or have no reference are left out: {len(unused)}, such as {unused[0]}."
        )

    def score(name: str) -> list[Row]:
        folder = name[: name.rfind("/") + 1]
        return [row | {"id": folder + id_} for id_, row in _score_pair(models.get(name), references[name], chain)]

    return [
        row for rows in progress(map_threads(score, references), "Scoring", len(references)) for row in rows
    ], unused


def _files_by_name(folder: Path) -> tuple[dict[str, Path], list[Path]]:
    """The structure files by their path in the folder less the extension, and the other files."""
    found: dict[str, Path] = {}
    others = []
    for path in files_below(folder):
        name = path.relative_to(folder).with_name(normal_name(split_name(path)[0])).as_posix()
        if not is_structure_file(path) or path.name.startswith("."):
            others.append(path)
        elif found.setdefault(name, path) != path:
            raise UserError(f"{found[name]} and {path} have the same name. Keep one of them.")
    return found, others


def _match_chains(models: tuple[Chain, ...], targets: list[Chain]) -> dict[Chain, tuple[Chain, np.ndarray]]:
    """One to one: the most similar sequences first, and among copies the same name, then file order."""
    shared: dict[tuple[bytes, bytes], int] = {}
    candidates = []
    for target in targets:
        for model in models:
            key = model.aatype.tobytes(), target.aatype.tobytes()
            if key not in shared:
                source, onto = pair_residues(model, target).T
                shared[key] = int((model.aatype[source] == target.aatype[onto]).sum())
            share = shared[key] / min(len(model), len(target))
            if share >= MIN_SHARED_SEQUENCE:
                candidates.append(((model.name == target.name and share >= 0.9, shared[key], share), target, model))
    matches: dict[Chain, tuple[Chain, np.ndarray]] = {}
    taken = set()
    for _, target, model in sorted(candidates, key=lambda candidate: candidate[0], reverse=True):
        if target not in matches and model not in taken:
            matches[target] = model, pair_residues(model, target)
            taken.add(model)
    return matches


def _score_chain(reference: Chain, model: Chain | None, pairs: np.ndarray) -> Row:
    unresolved = np.cumsum(_unresolved(reference, model, pairs))
    rows = np.arange(len(reference)) + unresolved[:-1]
    aatype = np.full(len(reference) + unresolved[-1], UNKNOWN)
    aatype[rows] = reference.aatype
    truth, mask = transfer_atoms(reference, aatype, np.c_[np.arange(len(reference)), rows])
    positions, present = transfer_atoms(model or reference, aatype, np.c_[pairs[:, 0], rows[pairs[:, 1]]])
    values = Comparison.of(positions, truth, mask, aatype, present).scores()

    missing = (mask & ~present)[rows]
    absent = _absent_slots(reference)
    scores = {
        name: None
        if (slots & absent).any() or (name not in _MISSES_COUNT and (missing & slots).any())
        else values[name]
        for name, slots in _SLOTS_READ.items()
    }
    return {
        "id": reference.name,
        "chain": reference.name,
        "model_chain": model.name if model else None,
        "residues": int(reference.mask[:, CA].sum()),
        "missing_atoms": int(missing.sum()),
        **scores,
        "reason": _reason(reference, model, missing, absent),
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
    absent[CB + 1 :] = ATOM_EXISTS[reference.aatype, CB + 1 :].any() and not reference.mask[:, CB + 1 :].any()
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
