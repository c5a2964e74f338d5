"""`foldlab train`, `submit` and `report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from foldlab.base.errors import UserError
from foldlab.cli.options import BenchmarkFolder, Device, Expose, Force, Json, TrackName, Trusted
from foldlab.cli.output import emit, metric_table, others_print_to_stderr, table

if TYPE_CHECKING:
    from foldlab.benchmark.summaries import RunResult

Out = Annotated[Path, Option(help="The run's folder.")]
RecipeName = Annotated[
    str | None, Option(help="quick, quick-large, af2-tiny, af2-medium, af2-best, extended, helix, or a YAML file.")
]
Submission = Annotated[Path | None, Option(help="A folder with config.yaml and the four hooks.")]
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
    trusted: Trusted = False,
    expose: Expose = None,
    processes: Annotated[int, Option(min=1, help="Devices for a sealed submission's training.")] = 1,
    tensorboard: TensorBoard = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Make an official run: train sealed, then score each checkpoint on the hidden split."""
    entry = _entry(recipe, submission)
    from foldlab.benchmark import run

    options = run.RunOptions(track, samples, seed, overrides or (), device, tensorboard, force)
    with others_print_to_stderr():
        result = run.submit(benchmark, private, entry, out, options, run.Sealing(trusted, expose or (), processes))
    emit(result, as_json, show_result)


def report(
    runs: Annotated[
        list[Path], Argument(metavar="RUN...", help="Runs on one benchmark, or studies or other folders of them.")
    ],
    out: Annotated[Path, Option(help="The page to write.")] = Path("report.html"),
    baseline: Annotated[
        str | None, Option(help="The run that the others are compared with. Default: the first.")
    ] = None,
    benchmark: Annotated[Path | None, Option(help="Where the runs' benchmark is, if it has moved.")] = None,
    private: Annotated[Path | None, Option(help="The private folder, to show the hidden split's balance.")] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write one offline page: scores, comparisons, curves, structures and balance."""
    from foldlab.report.runs import Report, write_report

    def show(written: Report) -> None:
        if comparisons := written["comparisons"]:
            cell = "{difference:+.3f} ({interval[0]:+.3f} to {interval[1]:+.3f}): {verdict}".format_map
            rows = ([row["run"], row["seeds"], cell(row["foldscore"]), cell(row["lddt_ca"])] for row in comparisons)
            table([f"Against {comparisons[0]['baseline']}", "Seeds", "FoldScore", "lDDT-CA"], rows)
        print(f"Open {out} in a browser. The superposed structures are in {written['structures']}.")

    emit(write_report(runs, out, benchmark, private, baseline=baseline, force=force), as_json, show)


def show_result(result: RunResult) -> None:
    for summary, title in ((result["val"], "Public validation"), (result.get("hidden"), "The hidden split")):
        if summary:
            area = summary["auc"]["mean"]["foldscore"]
            print(f"\n{title}, {summary['chains']:,} chains, {result['samples']:,} samples (FoldScore AUC {area:.3f}):")
            floors = {f"floor: {name}": floor["mean"] for name, floor in summary["floor"].items()}
            metric_table({result["name"]: summary["final"]["mean"]} | floors)


def _entry(recipe: str | None, submission: Path | None) -> str | Path:
    if recipe is not None and submission is None:
        return recipe
    if submission is not None and recipe is None:
        from foldlab.base.files import require_existing

        require_existing(submission)
        return submission
    raise UserError("Give one of --recipe and --submission.")
