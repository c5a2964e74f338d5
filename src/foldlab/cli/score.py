"""`foldlab score`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from foldlab.cli.options import Json
from foldlab.cli.output import emit, metric_table, table
from foldlab.scoring.labels import LABELS

if TYPE_CHECKING:
    from foldlab.scoring.files import ScoreResult

MAX_COLUMNS = 6


def score(
    model: Annotated[Path, Argument(help="A structure file, or a folder of them.")],
    reference: Annotated[Path, Argument(help="The true structure, or a folder with the same file names.")],
    chain: Annotated[str | None, Option(help="One chain of the reference. Default: each.")] = None,
    as_json: Json = False,
) -> None:
    """Score a model against a reference: FoldScore, its components, TM-score and RMSD."""
    from foldlab.scoring.files import score_files

    emit(score_files(model, reference, chain), as_json, _show)


def _show(scores: ScoreResult) -> None:
    rows = {row["id"] or "(blank)": row for row in scores["chains"]}
    if len(rows) > MAX_COLUMNS:
        metrics = ("foldscore", "lddt_ca", "gdt_ha_ca", "tm_score", "rmsd_ca")
        table(
            ["Chain", "Residues", *map(LABELS.__getitem__, metrics)],
            ([name, row["residues"], *map(row.get, metrics)] for name, row in rows.items()),
        )
        print()
        metric_table({"mean": scores["mean"]})
    else:
        columns = {f"{name}, {row['residues']} residues": row for name, row in rows.items()}
        metric_table({**columns, "mean": scores["mean"]} if len(rows) > 1 else columns)
    for name, row in rows.items():
        if row["reason"]:
            print(f"No FoldScore for {name}. {row['reason']}")
    print(
        f"Scorer version {scores['scorer_version']}. Residues are paired by sequence. "
        "TM-score and GDT divide by the reference's length."
    )
