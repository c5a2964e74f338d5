"""The process that imports a submission and is told nothing that it may not know: `python -m` this, with a job file."""

import sys
from pathlib import Path

from foldlab.base.arrays import Arrays, read_npz
from foldlab.base.errors import Stopped, explain
from foldlab.base.files import read_json, write_json, write_text
from foldlab.base.memory import tune_process
from foldlab.base.progress import start_logging
from foldlab.base.settings import Config, Settings
from foldlab.benchmark.fitting import fit
from foldlab.benchmark.predictor import Predictor
from foldlab.benchmark.recipes import Recipe
from foldlab.benchmark.results import PREDICTIONS, write_prediction
from foldlab.data.example import id_of_stem
from foldlab.data.store import Dataset
from foldlab.training.checkpoints import load_weights, weights_path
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
    files = {str(id_of_stem(path.stem)): path for path in sorted(job.features.iterdir())}

    def features(name: str) -> Arrays:
        return read_npz(files[name])

    with join_world(job.device) as world:
        predictor = Predictor.build(Recipe(job.name, job.file, job.config), world)

        def predict(weights: Path) -> dict[str, float]:
            for name, atoms in predictor.predict_share(list(files), features).items():
                write_prediction(predictions_folder(job.out, weights), name, atoms, weights.name)
            return {}

        if job.weights:
            load_weights(predictor.model, job.weights)
            predict(job.weights)
        if training := job.training:
            data = Dataset(training.data)
            fitted = fit(
                predictor,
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
    job = Job.parse(read_json(Path(sys.argv[1])), sys.argv[1])
    try:
        work(job)
    except (Exception, Stopped) as error:
        if (message := str(error) if isinstance(error, Stopped) else explain(error)) is None:
            raise
        write_text(job.out / ERROR, message)
        sys.exit(2)


if __name__ == "__main__":
    main()
