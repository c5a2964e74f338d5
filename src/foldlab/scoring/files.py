"""`foldlab score`: two files or two folders, to rows and their mean."""

from pathlib import Path
from typing import Any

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


def score_files(model: StrPath, reference: StrPath, chain: str | None = None) -> dict[str, Any]:
    """Score a model file against a reference file, or a folder of models against references of the same names.

    Every chain of a reference is scored, or only `chain`. Returns `chains`, a row each; their `mean`; and its
    95% bootstrap `interval`. A metric is None where it does not apply, and so is its mean.
    """
    model, reference = Path(model), Path(reference)
    require_existing(model, reference)
    if any(map(_holds_many, (model, reference))):
        if not all(map(is_collection, (model, reference))):
            raise UserError(f"{model} and {reference} must be two files or two folders.")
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


def _holds_many(path: Path) -> bool:
    """An archive of one structure stands for that structure."""
    return path.is_dir() or (is_collection(path) and len(structures_in(path)) > 1)


def _score_pair(model: Path | None, reference: Path, chain: str | None) -> list[tuple[str, Row]]:
    """Each row with its chain's id."""
    predicted, truth = read_structure(model) if model else None, read_structure(reference)
    try:
        rows = score_structures(predicted, truth, chain)
    except UserError as error:
        raise UserError(f"{model} against {reference}: {error}") from error
    ids = {target.name: chain_id(truth, target) for target in truth.chains}
    models = {"models_in_file": predicted.models if predicted else 0, "models_in_reference": truth.models}
    return [(ids[row["chain"]], row | models) for row in rows]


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
        row for rows in progress(map_processes(score, references), "Scoring", len(references)) for row in rows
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
