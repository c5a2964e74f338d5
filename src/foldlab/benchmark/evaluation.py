"""Predicting and scoring a split, shared between the processes of a run."""

from pathlib import Path

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.workers import map_threads
from foldlab.benchmark.model import Model
from foldlab.benchmark.results import FLOORS, write_prediction
from foldlab.benchmark.summaries import ChainScores
from foldlab.data.store import Dataset
from foldlab.scoring.foldscore import Scores, score_arrays
from foldlab.training.devices import World


def score_predictions(predictions: dict[str, np.ndarray], dataset: Dataset) -> ChainScores:
    def score(prediction: tuple[str, np.ndarray]) -> tuple[str, Scores]:
        id_, atoms = prediction
        labels = dataset.labels(id_)
        try:
            return id_, score_arrays(atoms, labels["atom14_positions"], labels["atom14_mask"], dataset.aatype(id_))
        except UserError as error:
            raise UserError(f"The prediction for {id_} cannot be scored, so the run fails. {error}") from error

    return dict(map_threads(score, predictions.items()))


def evaluate(model: Model, dataset: Dataset, keep_in: Path | None = None, checkpoint: str = "") -> ChainScores:
    """Scores of every chain, for every process. With `keep_in`, the predictions are stored there."""
    own = model.world.share(dataset.ids)
    predictions = model.fold_guarded(((id_, dataset.features(id_)) for id_ in own), len(own))
    if keep_in:
        for id_, atoms in predictions.items():
            write_prediction(keep_in, id_, atoms, checkpoint)
    shares = model.world.gather(score_predictions(predictions, dataset))
    return dict(sorted(pair for share in shares for pair in share.items()))


def floor_scores(dataset: Dataset, world: World) -> dict[str, ChainScores]:
    return {name: evaluate(Model.of_recipe(name, world), dataset) for name in FLOORS}
