"""Where each run of a study stands, from what is on disk."""

import shutil
import subprocess
from collections import Counter, defaultdict
from collections.abc import Container
from contextlib import nullcontext, suppress
from operator import itemgetter
from pathlib import Path
from statistics import fmean
from typing import Any, TypedDict, cast

from filelock import FileLock, Timeout

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, read_json, write_json
from foldlab.base.output.folder import working_folder
from foldlab.base.settings import Settings, validate
from foldlab.benchmark.comparison import MEASURES
from foldlab.benchmark.results import RUN, Run, logged_steps
from foldlab.benchmark.study.spec import Study, StudyRun

STATES = ("finished", "running", "queued", "pending", "interrupted", "failed", "changed")


class RunStatus(TypedDict):
    name: str
    variant: str
    seed: int
    state: str
    progress: float
    foldscore: float | None
    lddt_ca: float | None
    foldscore_auc: float | None
    latest_foldscore: float | None
    device_hours: float
    error: str | None
    folder: str
    log: str


class Best(TypedDict):
    """Means over a variant's finished seeds."""

    variant: str
    seeds: int
    foldscore: float
    lddt_ca: float
    foldscore_auc: float


class StudyStatus(TypedDict):
    study: str
    counts: dict[str, int]
    progress: float
    best: Best | None
    failures: list[dict[str, str]]
    device_hours: float
    cost: float | None
    runs: list[RunStatus]


class Record(Settings):
    """What the study knows of a run's attempts, beside what the run itself stores."""

    signature: str | None = None
    seconds: float = 0.0
    error: str | None = None
    replacing: bool = False
    """The run's folder still holds an older result."""

    @classmethod
    def of(cls, run: StudyRun) -> Record:
        path = run.side_file(".json")
        return validate(cls, read_json(path), path) if path.exists() else cls()

    @classmethod
    def update(cls, run: StudyRun, **changes: Any) -> None:
        write_json(run.side_file(".json"), cls.of(run).model_dump() | changes)


def study_status(path: StrPath, rate: float | None = None) -> StudyStatus:
    """Progress, scores on public validation, failures and device-hours; with `rate` per device-hour, the cost."""
    study = Study.load(path)
    queued = _queued_jobs() if any(run.side_file(".job").exists() for run in study.runs) else set()
    rows = [run_status(run, queued) for run in study.runs]
    counts, hours = Counter(row["state"] for row in rows), sum(row["device_hours"] for row in rows)
    return {
        "study": str(study.file),
        "counts": {state: counts[state] for state in STATES},
        "progress": fmean(row["progress"] for row in rows),
        "best": _best([row for row in rows if row["state"] == "finished"]),
        "failures": [{"name": row["name"], "error": row["error"], "log": row["log"]} for row in rows if row["error"]],
        "device_hours": hours,
        "cost": None if rate is None else hours * rate,
        "runs": rows,
    }


def run_status(run: StudyRun, queued: Container[str] = ()) -> RunStatus:
    record = Record.of(run)
    work = working_folder(RUN, run.folder) if record.replacing else run.folder
    steps = logged_steps(work)
    state = _state(run, record, queued)
    result = RUN.read(run.folder) if state == "finished" else None
    changed = "The study or its model has changed since this run. Rename the run, or pass --force to make it again."
    return {
        "name": run.name,
        "variant": run.variant,
        "seed": run.seed,
        "state": state,
        "progress": 1.0 if result else steps[-1]["samples"] / _budget(work) if steps and state != "changed" else 0.0,
        "foldscore": result and result["foldscore"],
        "lddt_ca": result and result["lddt_ca"],
        "foldscore_auc": result and result["foldscore_auc"],
        "latest_foldscore": _latest_foldscore(work),
        # A killed attempt leaves no time of its own, only that of its steps.
        "device_hours": max(record.seconds, sum(step["seconds"] for step in steps)) * run.processes / 3600,
        "error": changed if state == "changed" else record.error if state == "failed" else None,
        "folder": str(run.folder),
        "log": str(run.side_file(".log")),
    }


def _state(run: StudyRun, record: Record, queued: Container[str]) -> str:
    if _is_running(run):
        return "running"
    if run.side_file(".job").exists() and run.side_file(".job").read_text() in queued:
        return "queued"
    if RUN.is_finished(run.folder) and not record.replacing:
        return "finished" if is_up_to_date(run, record) else "changed"
    return "failed" if record.error else "interrupted" if record.signature else "pending"


def is_up_to_date(run: StudyRun, record: Record) -> bool:
    with suppress(UserError):
        if not record.replacing and record.signature == run.signature():
            made = Run(run.folder)
            return not (made.recipe.is_built_in and made.has_other_code)
    return False


def _is_running(run: StudyRun) -> bool:
    try:
        with FileLock(run.side_file(".lock"), blocking=False) if run.side_file(".log").exists() else nullcontext():
            return False
    except Timeout:
        return True


def _queued_jobs() -> set[str]:
    if not shutil.which("squeue"):
        return set()
    listing = subprocess.run(["squeue", "--me", "--noheader", "--array", "--format=%i"], capture_output=True, text=True)
    if listing.returncode:
        raise UserError(f"squeue failed, so it is unknown which runs are queued: {listing.stderr.strip()}")
    return set(listing.stdout.split())


def _budget(folder: Path) -> int:
    return int(RUN.plan(folder)["recipe"]["train"]["samples"])


def _latest_foldscore(folder: Path) -> float | None:
    files = sorted(folder.glob("scores/step-*.json"))
    return fmean(chain["foldscore"] for chain in read_json(files[-1]).values()) if files else None


def _best(finished: list[RunStatus]) -> Best | None:
    """The variant with the highest mean FoldScore over its finished seeds."""
    variants = defaultdict(list)
    for row in finished:
        variants[row["variant"]].append(row)
    means = [
        cast(
            Best, {"variant": name, "seeds": len(rows), **{key: fmean(map(itemgetter(key), rows)) for key in MEASURES}}
        )
        for name, rows in variants.items()
    ]
    return max(means, key=lambda entry: entry["foldscore"], default=None)
