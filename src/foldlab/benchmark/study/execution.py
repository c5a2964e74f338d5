"""Making a study's runs, each in a process of its own: on this machine, or on Slurm."""

import os
import shutil
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

from filelock import FileLock

from foldlab.base.errors import UserError, missing_extra, one_line
from foldlab.base.files import StrPath, as_list, read_text, write_text
from foldlab.base.launching import python_command, tied_to_this_process
from foldlab.base.output.folder import wait_for_writer
from foldlab.base.output.rules import only_writer
from foldlab.base.progress import log, progress
from foldlab.base.workers import core_count, map_threads
from foldlab.benchmark.results import RUN
from foldlab.benchmark.study.notebook import update_index, write_index
from foldlab.benchmark.study.spec import Study, StudyRun
from foldlab.benchmark.study.status import Record, StudyStatus, is_up_to_date
from foldlab.splits.stored import Benchmark

_STOPPED = (130, 143, -2, -15)


def run_study(
    path: StrPath, devices: Sequence[str] = ("auto",), slurm: bool = False, force: bool = False
) -> StudyStatus:
    """Make every run that is not finished, going on past failures, and return the status.

    One run goes on each of `devices` at a time. With `slurm` the runs are queued, and this returns at once.
    `force` makes again the runs whose settings have changed; no other finished run is touched.
    """
    study = Study.load(path)
    Benchmark(study.runs[0].benchmark)
    with only_writer(study.folder / ".study.lock", study.folder):
        left_alone = {"finished", "queued", *(["running"] if slurm else []), *([] if force else ["changed"])}
        states = [row["state"] for row in write_index(study.file)["runs"]]
        attempts = [
            Attempt(run, force) for run, state in zip(study.runs, states, strict=True) if state not in left_alone
        ]
        log.info(f"{len(attempts)} of {len(study.runs)} runs are to be made.")
        if attempts:
            _queue(study, attempts) if slurm else _run_locally(attempts, as_list(devices))
        return write_index(study.file)


@dataclass(frozen=True)
class Attempt:
    run: StudyRun
    force: bool

    def __call__(self, device: str = "auto", threads: int | None = None) -> None:
        run = self.run
        run.side_file(".log").parent.mkdir(exist_ok=True)
        with FileLock(run.side_file(".lock")):
            # The process of a killed study may still be saving.
            wait_for_writer(RUN, run.folder)
            try:
                error = self._train(device, threads)
            except UserError as refusal:
                error = str(refusal)
            Record.update(run, error=error)
        log.info(f"{run.name}: {error or ('finished' if is_up_to_date(run, Record.of(run)) else 'stopped')}")
        update_index(run)

    def checkpoint(self) -> Any:
        """submitit calls this when a job is preempted or runs out of time, and queues what it returns."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)

    def _train(self, device: str, threads: int | None) -> str | None:
        """Returns what went wrong, if anything."""
        run, record, signature = self.run, Record.of(self.run), self.run.signature()
        if is_up_to_date(run, record):
            return None
        force = self.force or record.replacing
        if RUN.is_finished(run.folder) and not force:
            return None
        Record.update(run, signature=signature, error=None, replacing=force and RUN.is_started(run.folder))
        arguments = [*run.arguments(), f"--device={device}", *["--force"] * force]
        command, started = [*python_command("foldlab", run.processes), *arguments], time.monotonic()
        environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
        with run.side_file(".log").open("ab") as output:
            status = subprocess.call(
                tied_to_this_process(command),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
            )
        Record.update(run, seconds=record.seconds + time.monotonic() - started)
        if status == 0:
            Record.update(run, replacing=False)
        if status == 0 or status in _STOPPED:
            return None
        lines = read_text(run.side_file(".log")).strip().splitlines()
        return (
            lines[-1].removeprefix("Error: ")
            if status > 0 and lines
            else f"It was killed by signal {-status}, perhaps for memory."
        )


def _run_locally(attempts: list[Attempt], devices: Sequence[str]) -> None:
    free: SimpleQueue[str] = SimpleQueue()
    for device in devices:
        free.put(device)

    def attempt_on_free_device(attempt: Attempt) -> None:
        device = free.get()
        try:
            attempt(device, max(1, core_count() // len(devices)) if len(devices) > 1 else None)
        finally:
            free.put(device)

    for _ in progress(
        map_threads(attempt_on_free_device, attempts, len(devices), ahead=len(attempts)), "Runs", len(attempts)
    ):
        pass


def _queue(study: Study, attempts: list[Attempt]) -> None:
    try:
        import submitit
    except ImportError as error:
        raise missing_extra("Running on Slurm", "slurm") from error
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise UserError("--slurm needs sbatch and srun, which are not on the PATH. Run it on the cluster's login node.")
    executor = submitit.SlurmExecutor(study.folder / "logs" / "slurm", max_num_timeout=100)
    try:
        executor.update_parameters(**{"job_name": study.folder.name, "time": 24 * 60} | study.settings.slurm)
        jobs = executor.submit_array(attempts)
    except (ValueError, RuntimeError) as error:
        raise UserError(
            f"{study.file}: Slurm did not take the runs. Check the `slurm` section. {one_line(error)}"
        ) from error
    for attempt, job in zip(attempts, jobs, strict=True):
        write_text(attempt.run.side_file(".job"), job.job_id)
