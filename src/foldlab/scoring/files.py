"""`foldlab score`: two structures, files or folders, to rows and their mean."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypedDict

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, require_existing
from foldlab.base.progress import log, progress
from foldlab.base.workers import map_processes
from foldlab.scoring.foldscore import METRICS, SCORER_VERSION
from foldlab.scoring.statistics import bootstrap_interval
from foldlab.scoring.structures import Row, score_structures
from foldlab.structure.finding import files_in, is_collection, is_structure_file, name_in, structures_in
from foldlab.structure.names import chain_id, normal_name
from foldlab.structure.reading import read_structure
from foldlab.structure.record import Structure


class ScoreResult(TypedDict):
    """What `score` returns."""

    scorer_version: int
    chains: list[Row]
    mean: dict[str, float | None]
    """Of each metric over the chains. It is None if any chain's is."""
    interval: dict[str, list[float] | None]
    """The mean's 95% bootstrap interval, where there are several chains."""
    unused_files: list[str]


def score(
    model: Structure | StrPath, reference: Structure | StrPath, chain: str | None = None, per_residue: bool = False
) -> ScoreResult:
    """Score a model against a reference, and return the document that `foldlab score --json` prints.

    Each is a structure or a file, or both are folders whose files have the same names. Every chain of the reference is
    scored, or only `chain`. With `per_residue`, each chain's row also has the lDDT of each of its residues.
    """
    if not isinstance(model, Structure) and not isinstance(reference, Structure):
        return score_files(model, reference, chain, per_residue)
    made, truth = (one if isinstance(one, Structure) else read_structure(one) for one in (model, reference))
    return _summarise(score_structures(made, truth, chain, per_residue), [])


def score_files(model: StrPath, reference: StrPath, chain: str | None = None, per_residue: bool = False) -> ScoreResult:
    """`score` for two files or two folders."""
    model, reference, pair = Path(model), Path(reference), partial(_score_pair, chain=chain, per_residue=per_residue)
    require_existing(model, reference)
    if not any(map(_holds_many, (model, reference))):
        return _summarise([row for _, row in pair(model, reference)], [])
    if not all(map(is_collection, (model, reference))):
        raise UserError(f"{model} and {reference} must be two files or two folders.")
    return _summarise(*_score_folders(model, reference, pair))


def _summarise(rows: list[Row], unused: list[Path]) -> ScoreResult:
    columns = {name: [row.get(name) for row in rows] for name in METRICS}
    complete = {name: values for name, values in columns.items() if None not in values}
    table = np.array([*complete.values()]).T.copy()
    bounds = dict(zip(complete, bootstrap_interval(table).T.tolist(), strict=True)) if len(rows) > 1 else {}
    return {
        "scorer_version": SCORER_VERSION,
        "chains": rows,
        "mean": dict.fromkeys(METRICS) | dict(zip(complete, table.mean(0).tolist(), strict=True)),
        "interval": dict.fromkeys(METRICS) | bounds,
        "unused_files": [str(path) for path in unused],
    }


def _holds_many(path: Path) -> bool:
    """An archive of one structure stands for that structure."""
    return path.is_dir() or (is_collection(path) and len(structures_in(path)) > 1)


def _score_pair(model: Path | None, reference: Path, chain: str | None, per_residue: bool) -> list[tuple[str, Row]]:
    """Each row with its chain's id."""
    predicted, truth = read_structure(model) if model else None, read_structure(reference)
    try:
        rows = score_structures(predicted, truth, chain, per_residue)
    except UserError as error:
        raise UserError(f"{model} against {reference}: {error}") from error
    ids = {target.name: chain_id(truth, target) for target in truth.chains}

    return [(ids[row["chain"]], row) for row in rows]


def _score_folders(
    model: Path, reference: Path, pair: Callable[[Path | None, Path], list[tuple[str, Row]]]
) -> tuple[list[Row], list[Path]]:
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

    def rows_of(name: str) -> list[Row]:
        folder = name[: name.rfind("/") + 1]
        return [row | {"id": folder + id_} for id_, row in pair(models.get(name), references[name])]

    return [
        row for rows in progress(map_processes(rows_of, references), "Scoring", len(references)) for row in rows
    ], unused


def _files_by_name(folder: Path) -> tuple[dict[str, Path], list[Path]]:
    """The structure files by their path in the folder less the extension, and the other files."""
    found: dict[str, Path] = {}
    others = []
    for path in files_in(folder):
        within, slash, stem = name_in(folder, path).rpartition("/")
        name = within + slash + normal_name(stem)
        if not is_structure_file(path) or path.name.startswith("."):
            others.append(path)
        elif found.setdefault(name, path) != path:
            raise UserError(f"{found[name]} and {path} have the same name. Keep one of them.")
    return found, others
