"""Training and scoring a submission from outside. Nothing that its processes write is trusted."""

import json
import secrets
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import atomic, read_json, read_text, write_bytes, write_text
from foldlab.base.launching import python_command
from foldlab.base.output.rules import move
from foldlab.base.settings import validate
from foldlab.benchmark.batches import model_inputs
from foldlab.benchmark.entries.recipes import Recipe
from foldlab.benchmark.evaluation import score_predictions
from foldlab.benchmark.fitting import Fitted
from foldlab.benchmark.results import PREDICTIONS, SEALED, read_prediction, write_prediction
from foldlab.benchmark.sealing import worker
from foldlab.benchmark.sealing.sandbox import Sandbox
from foldlab.benchmark.summaries import ChainScores
from foldlab.data.example import chain_stem
from foldlab.data.store import Dataset
from foldlab.training.checkpoints import weights_path
from foldlab.training.metrics import METRICS, TENSORBOARD

_MAX_MESSAGE = 2000


@dataclass(frozen=True)
class SealedTraining:
    """What a finished training process left in `run/.sealed`, the only folder that it could write."""

    run: Path
    validation: Dataset
    fitted: Fitted
    last_step: int

    def take_checkpoint(self, step: int) -> ChainScores:
        """Copy a step's weights into the run, and score its validation predictions."""
        weights = weights_path(self.run / SEALED, step)
        with atomic(weights_path(self.run, step)) as copy:
            shutil.copyfile(weights, copy)
        folder = worker.predictions_folder(self.run / SEALED, weights)
        predictions = {id_: read_prediction(folder, id_) for id_ in self.validation.ids}
        scores = score_predictions(predictions, self.validation)
        for id_, atoms in predictions.items() if step == self.last_step else ():
            write_prediction(self.run / PREDICTIONS, id_, atoms, weights.name)
        return scores

    def remove(self) -> None:
        for events in (self.run / SEALED).glob(f"{TENSORBOARD}/events.out.tfevents.*"):
            move(f"{TENSORBOARD}/{events.name}", self.run / SEALED, self.run)
        shutil.rmtree(self.run / SEALED)


@dataclass(frozen=True)
class SealedSubmission:
    recipe: Recipe
    sandbox: Sandbox | None
    """None for trusted code, which still runs apart from the labels and their scoring."""
    device: str

    def train(
        self,
        data: Dataset,
        validation: Dataset,
        run: Path,
        batch_size: int,
        processes: int = 1,
        tensorboard: bool = False,
    ) -> SealedTraining:
        """The submission sees the training data, and validation without its labels."""
        out = run.resolve() / SEALED
        training = worker.Training(data=data.folder.resolve(), batch_size=batch_size, tensorboard=tensorboard)
        names = {id_: id_ for id_ in validation.ids}
        if message := self._work(validation, names, out, training=training, processes=processes, output=None):
            raise UserError(f"{self.recipe.name} failed in training. {message}")
        if (out / METRICS).exists():
            write_text(run / METRICS, _numbers_only(out / METRICS))
        fitted = validate(Fitted, read_json(out / worker.FITTED), out / worker.FITTED)
        return SealedTraining(run, validation, fitted, self.recipe.config["train"]["max_steps"])

    def score(self, weights: Path, dataset: Dataset, log_file: Path | None = None) -> ChainScores:
        """A new process sees these weights alone, and the features under random names in random order.

        It could print those features, so with `log_file` all that it says goes there.
        """
        names = {id_: secrets.token_hex(8) for id_ in dataset.ids}
        with TemporaryDirectory(prefix="foldlab-") as temporary:
            out, printed = Path(temporary).resolve() / "out", Path(temporary) / "printed"
            with printed.open("wb") as output:
                message = self._work(
                    dataset, names, out, weights=weights.resolve(), output=output if log_file else None
                )
            try:
                if message:
                    raise UserError(message)
                folder = worker.predictions_folder(out, weights)
                return score_predictions({id_: read_prediction(folder, name) for id_, name in names.items()}, dataset)
            except UserError as error:
                if log_file:
                    write_bytes(log_file, printed.read_bytes() + f"\n{error}\n".encode())
                cause = f"See {log_file}." if log_file else error
                raise UserError(f"{self.recipe.name} failed to predict with {weights.name}. {cause}") from None

    def _work(
        self,
        dataset: Dataset,
        names: dict[str, str],
        out: Path,
        output: IO[bytes] | None,
        training: worker.Training | None = None,
        weights: Path | None = None,
        processes: int = 1,
    ) -> str | None:
        """Run the worker, and return what went wrong, if anything."""
        out.mkdir(parents=True, exist_ok=True)
        (out / worker.ERROR).unlink(missing_ok=True)
        with TemporaryDirectory(prefix="foldlab-") as temporary:
            given = Path(temporary).resolve()
            self._write_features(dataset, names, given / "features")
            recipe = {"name": self.recipe.name, "file": self.recipe.file, "config": self.recipe.config}
            job = validate(
                worker.Job,
                recipe
                | {
                    "device": self.device,
                    "features": given / "features",
                    "out": out,
                    "training": training,
                    "weights": weights,
                },
                "The job",
            )
            write_text(given / "job.json", job.model_dump_json())
            readable = [given, *filter(None, [weights, training.data if training else None])]
            status = self._launch(
                [*python_command(worker.__name__, processes), str(given / "job.json")], readable, out, output
            )
        _require_plain_files(out)
        if (out / worker.ERROR).exists():
            return "".join(filter(str.isprintable, read_text(out / worker.ERROR)[:_MAX_MESSAGE]))
        return f"Its process ended with status {status}." if status else None

    def _launch(self, command: list[str], readable: Sequence[Path], out: Path, output: IO[bytes] | None) -> int:
        environment = self.sandbox.environment() if self.sandbox else None
        command = self.sandbox.wrap(command, readable, [out]) if self.sandbox else command
        # Through a pipe, because a file that it inherits could be opened again through /proc and read.
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment
        ) as process:
            for line in process.stdout or ():
                output.write(line) if output else print(
                    line.decode(errors="replace").replace("\x1b", ""), end="", file=sys.stderr
                )
        return process.returncode

    def _write_features(self, dataset: Dataset, names: dict[str, str], folder: Path) -> None:
        folder.mkdir()
        # In the order of the new names, so that the files' times tell nothing either.
        for id_ in sorted(names, key=names.__getitem__):
            inputs = model_inputs(dataset.features(id_), slice(self.recipe.runner.data.msa_depth))
            np.savez(folder / f"{chain_stem(names[id_])}.npz", allow_pickle=False, **inputs)


def _require_plain_files(folder: Path) -> None:
    """A link would be followed out here, where the labels are."""
    for path in folder.rglob("*"):
        if path.is_symlink() or not (path.is_file() or path.is_dir()):
            raise UserError("The submission left a link or a special file among its output, so none of it is read.")


def _numbers_only(path: Path) -> str:
    try:
        records = [dict(json.loads(line)) for line in read_text(path).splitlines()]
        numbers = [
            {name: value for name, value in record.items() if isinstance(value, int | float)} for record in records
        ]
        if not all(record.keys() >= {"step", "samples", "seconds"} for record in numbers):
            raise ValueError("a line lacks its step")
        return "".join(json.dumps(record, allow_nan=False) + "\n" for record in numbers)
    except (TypeError, ValueError) as error:
        raise UserError(f"The submission spoilt its training log, {path}: {error}.") from error
