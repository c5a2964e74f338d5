"""`foldlab study ...`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from foldlab.base.errors import plural
from foldlab.cli.options import Json
from foldlab.cli.output import counted, emit, table

if TYPE_CHECKING:
    from foldlab.benchmark.study.status import StudyStatus

app = Typer(help="Make many runs from one file.", no_args_is_help=True, rich_markup_mode=None)
Study = Annotated[Path, Argument(metavar="STUDY", help="A study's folder, or its YAML file.")]


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="The study's folder.")],
    benchmark: Annotated[Path | None, Option(help="The benchmark that its runs train on.")] = None,
    preset: Annotated[
        str, Option(help="starter, findings (two hours), paper (Table 8's 15 runs), or a YAML file.")
    ] = "starter",
    as_json: Json = False,
) -> None:
    """Write study.yaml, PLAN.md, RUNNING_NOTES.md and EXPERIMENT_INDEX.md. Files that exist are kept."""
    from foldlab.benchmark.study.notebook import NewStudy, init_study

    def show(made: NewStudy) -> None:
        print(
            f"{made['study']} lists {plural(made['runs'], 'run')}."
            + (f" Kept as they were: {', '.join(made['kept'])}." if made["kept"] else "")
        )

    emit(init_study(folder, benchmark, preset), as_json, show)


@app.command()
def run(
    study: Study,
    devices: Annotated[
        list[str] | None, Option("--device", help="A device to keep a run going on. Repeatable. Default: auto.")
    ] = None,
    slurm: Annotated[bool, Option("--slurm", help="Queue the runs on Slurm, and return.")] = False,
    force: Annotated[bool, Option("--force", help="Make again the runs whose settings have changed.")] = False,
    as_json: Json = False,
) -> None:
    """Make every unfinished run. Exits with 1 if some failed."""
    from foldlab.benchmark.study.execution import run_study

    status = run_study(study, devices or ["auto"], slurm, force)
    emit(status, as_json, _show)
    raise Exit(1 if status["failures"] else 0)


@app.command()
def status(
    study: Study,
    rate: Annotated[float | None, Option(min=0, help="The price of a device-hour.")] = None,
    as_json: Json = False,
) -> None:
    """Show progress, the best so far, failures, device-hours and cost."""
    from foldlab.benchmark.study.status import study_status

    emit(study_status(study, rate), as_json, _show)


def _show(status: StudyStatus) -> None:
    keys = ("latest_foldscore", "lddt_ca", "foldscore_auc", "device_hours")
    rows = ([row["name"], row["state"], f"{row['progress']:.0%}", *map(row.get, keys)] for row in status["runs"])
    table(["Run", "State", "Done", "FoldScore", "lDDT-CA", "AUC", "Device-hours"], rows)
    cost = "" if status["cost"] is None else f", costing {status['cost']:.2f}"
    states = counted({state: count for state, count in status["counts"].items() if count})
    print(f"{states}; {status['device_hours']:.2f} device-hours{cost}.")
    if best := status["best"]:
        print(
            f"Best so far: {best['variant']}, FoldScore {best['foldscore']:.3f} over {plural(best['seeds'], 'seed')}."
        )
    for failure in status["failures"]:
        print(f"{failure['name']}: {failure['error']}")
