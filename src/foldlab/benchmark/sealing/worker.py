"""The process that imports a submission and is told nothing that it may not know: `python -m` this, with a job file."""

import sys
from pathlib import Path

from foldlab.base.errors import Stopped, explain
from foldlab.base.files import read_json, write_json, write_text
from foldlab.base.files.arrays import read_npz
from foldlab.base.files.configs import Config
from foldlab.base.memory import tune_process
from foldlab.base.progress import start_logging
from foldlab.base.settings import Settings, validate
from foldlab.benchmark.entries.recipes import Recipe
from foldlab.benchmark.fitting import fit
from foldlab.benchmark.model import Model
from foldlab.benchmark.results import PREDICTIONS, write_prediction
from foldlab.data.example import id_of_stem
from foldlab.data.store import Dataset
from foldlab.training.checkpoints import weights_path
from foldlab.training.devices import join_world

FITTED, ERROR = "fitted.json", "error.txt"


class Training(Settings):
    data: Path
    batch_size: int
    tensorboard: bool


class Job(Settings):
    """Train, predicting at each scored step; or predict once with given weights."""

    name: str
    file: Path
    config: Config
    device: str
    features: Path
    """A folder with an npz file for each chain to predict."""
    out: Path
    training: Training | None = None
    weights: Path | None = None


def predictions_folder(out: Path, weights: Path) -> Path:
    return out / PREDICTIONS / weights.stem


def work(job: Job) -> None:

    with join_world(job.device) as world:
        model = Model.build(Recipe(job.name, job.file, job.config), world)

        files = world.share(sorted(job.features.iterdir()))

        def predict(weights: Path) -> dict[str, float]:
            examples = ((str(id_of_stem(path.stem)), read_npz(path)) for path in files)
            for name, atoms in model.fold_guarded(examples, len(files)).items():
                write_prediction(predictions_folder(job.out, weights), name, atoms, weights.name)
            return {}

        if job.weights:
            model.with_weights(job.weights)
            predict(job.weights)
        if training := job.training:
            data = Dataset(training.data)
            fitted = fit(
                model,
                training.batch_size,
                data,
                job.out,
                lambda step: predict(weights_path(job.out, step)),
                training.tensorboard,
            )
            if world.is_main:
                write_json(job.out / FITTED, fitted.model_dump())


def main() -> None:
    tune_process()
    start_logging()
    job = validate(Job, read_json(Path(sys.argv[1])), sys.argv[1])
    try:
        work(job)
    except (Exception, Stopped) as error:
        if (message := str(error) if isinstance(error, Stopped) else explain(error)) is None:
            raise
        write_text(job.out / ERROR, message)
        sys.exit(2)


if __name__ == "__main__":
    main()
