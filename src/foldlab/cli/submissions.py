"""`foldlab new`, `check` and `leaderboard`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from foldlab.cli.options import Expose, Force, Json, TrackName, Trusted
from foldlab.cli.output import emit, table
from foldlab.scoring.labels import LABELS

if TYPE_CHECKING:
    from foldlab.benchmark.leaderboard import Leaderboard
    from foldlab.benchmark.summaries import Means

Folder = Annotated[Path, Argument(metavar="DIR", help="The submission's folder.")]


def new(folder: Folder, force: Force = False, as_json: Json = False) -> None:
    """Write a short, working submission to start from."""
    from foldlab.benchmark.template import new_submission

    emit(new_submission(folder, force), as_json, lambda made: print(f"{folder}: {', '.join(made['files'])}."))


def check(
    folder: Folder, track: TrackName = "laptop", trusted: Trusted = False, expose: Expose = None, as_json: Json = False
) -> None:
    """Find a submission's broken contract, shipped weights or wrong shapes."""
    from foldlab.benchmark.check import check_submission

    found = check_submission(folder, track, trusted, expose or ())
    emit(found, as_json, lambda _: print(f"{folder} keeps to the contract, with {found['parameters']:,} parameters."))


def leaderboard(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Runs, or folders that hold runs.")],
    track: Annotated[str | None, Option(help="The track to rank, if the runs are on several.")] = None,
    out: Annotated[Path | None, Option(help="Also write this page.")] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Rank the runs of one track, beside the no-learning floor."""
    from foldlab.benchmark.leaderboard import rank_runs

    board = rank_runs(runs, track)
    if out:
        from foldlab.report.leaderboard import write_leaderboard

        write_leaderboard(board, out, force)
    emit(board, as_json, _show_board)


def _show_board(board: Leaderboard) -> None:
    def spread(mean: float, bounds: list[float]) -> str:
        return f"{mean:.3f} ({bounds[0]:.3f}-{bounds[1]:.3f})"

    metrics = ["lddt_ca", *list(LABELS)[1:9]]

    def row(name: str, area: str | None, scores: Means) -> list[object]:
        final = spread(scores["mean"]["foldscore"], scores["interval"]["foldscore"])
        return [name, area or final, final, *(scores["mean"][metric] for metric in metrics)]

    split = "the hidden split" if board["split"] == "hidden" else "public validation"
    print(f"Track {board['track']}, by {board['rank_by']} on {split} ({board['chains']:,} chains):")
    rows = [
        row(f"{entry['rank']}. {entry['run']}", spread(entry["foldscore_auc"], entry["foldscore_auc_interval"]), entry)
        for entry in board["entries"]
    ]
    table(
        ["Run", "AUC", "FoldScore", *map(LABELS.__getitem__, metrics)],
        rows + [row(f"floor: {name}", None, floor) for name, floor in board["floor"].items()],
    )
    if board["unranked"]:
        print()
        table(["Not ranked", "Why"], ([entry["run"], entry["reason"]] for entry in board["unranked"]))
