"""`foldlab train`, `submit` and `report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from foldlab.base.errors import UserError
from foldlab.cli.options import BenchmarkFolder, Device, Force, Json
from foldlab.cli.output import Document, emit, metric_table, others_print_to_stderr

Out = Annotated[Path, Option(help="The run's folder.")]
RecipeName = Annotated[str | None, Option(help="af2-tiny, af2-medium, af2-best, extended, helix, or a YAML file.")]
Submission = Annotated[Path | None, Option(help="A folder with config.yaml and the four hooks.")]
TrackName = Annotated[str, Option(help="laptop, limited, research_large, unlimited, or a YAML file.")]
Samples = Annotated[int | None, Option(min=1, help="Another budget than the track's; the run is then off-track.")]
Seed = Annotated[int | None, Option(min=0, help="Another seed than the track's; the run is then off-track.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a recipe's setting. Repeatable.")
]
TensorBoard = Annotated[bool, Option("--tensorboard", help="Also log to RUN/tensorboard.")]


def train(
    benchmark: BenchmarkFolder,
    out: Out,
    recipe: RecipeName = None,
    submission: Submission = None,
    track: TrackName = "laptop",
    samples: Samples = None,
    seed: Seed = None,
    overrides: Overrides = None,
    device: Device = "auto",
    tensorboard: TensorBoard = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Train a recipe, and score it on public validation beside the no-learning floor."""
    entry = _entry(recipe, submission)
    from foldlab.benchmark import run

    options = run.RunOptions(track, samples, seed, overrides or (), device, tensorboard, force)
    with others_print_to_stderr():
        result = run.train(benchmark, entry, out, options)
    emit(result, as_json, show_result)


def submit(
    benchmark: BenchmarkFolder,
    private: Annotated[Path, Option(help="The benchmark's private folder.")],
    out: Out,
    recipe: RecipeName = None,
    submission: Submission = None,
    track: TrackName = "laptop",
    samples: Samples = None,
    seed: Seed = None,
    overrides: Overrides = None,
    device: Device = "auto",
    trusted: Annotated[bool, Option("--trusted", help="Run a submission's code unsealed.")] = False,
    tensorboard: TensorBoard = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Make an official run: train, then score each checkpoint on the hidden split."""
    entry = _entry(recipe, submission)
    from foldlab.benchmark import run

    options = run.RunOptions(track, samples, seed, overrides or (), device, tensorboard, force)
    with others_print_to_stderr():
        result = run.submit(benchmark, private, entry, out, options, trusted)
    emit(result, as_json, show_result)


def report(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Finished runs on one benchmark.")],
    out: Annotated[Path, Option(help="The page to write.")] = Path("report.html"),
    benchmark: Annotated[Path | None, Option(help="Where the runs' benchmark is, if it has moved.")] = None,
    private: Annotated[Path | None, Option(help="The private folder, to show the hidden split's balance.")] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write one offline page: scores, curves, components, structures and the split's balance."""
    from foldlab.report.runs import write_report

    emit(
        write_report(runs, out, benchmark, private, force=force), as_json, lambda _: print(f"Open {out} in a browser.")
    )


def show_result(result: Document) -> None:
    for split, title in (("val", "Public validation"), ("hidden", "The hidden split")):
        if summary := result.get(split):
            area = summary["auc"]["mean"]["foldscore"]
            print(f"\n{title}, {summary['chains']:,} chains, {result['samples']:,} samples (FoldScore AUC {area:.3f}):")
            floors = {f"floor: {name}": floor["mean"] for name, floor in summary["floor"].items()}
            metric_table({result["name"]: summary["final"]["mean"]} | floors)


def _entry(recipe: str | None, submission: Path | None) -> str | Path:
    if recipe is not None and submission is None:
        return recipe
    if submission is not None and recipe is None:
        if not submission.exists():
            raise UserError(f"{submission} does not exist.")
        return submission
    raise UserError("Give one of --recipe and --submission.")
