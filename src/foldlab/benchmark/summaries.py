"""What a run reports, and how the scores of its chains are summarised."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from foldlab.base.files.configs import Config
from foldlab.base.output.formats import Summary
from foldlab.scoring.foldscore import METRICS, Scores
from foldlab.scoring.statistics import bootstrap_interval, learning_curve_auc

ChainScores = dict[str, Scores]
"""Every metric for each chain id."""


class Means(TypedDict):
    """Of each metric over the chains, with its 95% interval."""

    mean: Scores
    interval: dict[str, list[float]]


class Checkpoint(Means):
    step: int
    samples: int


class SplitScores(TypedDict):
    """A run's scores on one split. Each `Means` has the `mean` of every metric, and its 95% `interval`."""

    chains: int
    final: Means
    auc: Means
    """The area under the learning curve, divided by the budget."""
    floor: dict[str, Means]
    curve: list[Checkpoint]


class RunPlan(TypedDict):
    """What must stay the same for a run to continue."""

    recipe: Config
    code_sha256: str | None
    track_constants: Config
    data_fingerprint: str
    scorer_version: int


class HiddenScores(TypedDict, total=False):
    final_hidden_foldscore: float
    foldscore_auc_hidden: float
    hidden_fingerprint: str
    hidden: SplitScores


class RunResult(Summary, RunPlan, HiddenScores):
    """A run's `result.json`. The three scores at the top are on public validation."""

    name: str
    track: str
    off_track: list[str]
    """The reasons why the run cannot be ranked, if any."""
    seed: int
    samples: int
    foldscore: float
    lddt_ca: float
    foldscore_auc: float
    floor: dict[str, Scores]
    """The same chains' scores without any learning."""
    samples_per_second: float | None
    parameters: int
    training_seconds: float
    device: str
    devices: int
    sealed: bool
    foldlab_version: str
    weights: str
    benchmark: str
    submission: str | None
    val: SplitScores
    finished: str


def summarise(
    steps: Sequence[int], samples: Sequence[int], curve: Sequence[ChainScores], floors: dict[str, ChainScores]
) -> SplitScores:
    """Means with 95% intervals over chains: at each checkpoint, of the area under the curve, and of the floors."""
    ids = sorted(curve[0])

    def table(scores: ChainScores) -> np.ndarray:
        return np.array([[scores[id_][name] for name in METRICS] for id_ in ids])

    def figures(values: np.ndarray) -> Means:
        bounds = bootstrap_interval(values).T.tolist()
        return {
            "mean": dict(zip(METRICS, values.mean(0).tolist(), strict=True)),
            "interval": dict(zip(METRICS, bounds, strict=True)),
        }

    tables = np.array([table(scores) for scores in curve])
    points = [
        Checkpoint(step=step, samples=seen, **figures(values))
        for step, seen, values in zip(steps, samples, tables, strict=True)
    ]
    return {
        "chains": len(ids),
        "final": figures(tables[-1]),
        "auc": figures(learning_curve_auc(samples, tables)),
        "floor": {name: figures(table(scores)) for name, scores in floors.items()},
        "curve": points,
    }
