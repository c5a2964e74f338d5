"""Figures of runs: learning curves, components and loss terms."""

import numpy as np

from foldlab.benchmark.results import Run
from foldlab.benchmark.summaries import Means, SplitScores
from foldlab.report.figures import FLOOR_STYLES, Figure, Trace, colour, figure, plain
from foldlab.scoring.foldscore import WEIGHTS
from foldlab.scoring.labels import LABELS

MAX_LOSS_POINTS = 200
MAX_RUNS_WITH_BANDS = 4
Summaries = dict[str, SplitScores]
"""One split's summary for each run's label."""


def learning_curves(summaries: Summaries, metric: str, title: str, ramps: set[tuple[float, float]]) -> Figure:
    traces: list[Trace] = []
    for index, (label, summary) in enumerate(summaries.items()):
        x = [point["samples"] for point in summary["curve"]]
        line = {
            "name": plain(label),
            "legendgroup": str(index),
            "x": x,
            "y": [point["mean"][metric] for point in summary["curve"]],
        }
        if len(summaries) <= MAX_RUNS_WITH_BANDS:
            low, high = zip(*(point["interval"][metric] for point in summary["curve"]), strict=True)
            band = {"x": x + x[::-1], "y": low + high[::-1], "fill": "toself", "fillcolor": colour(index) + "26"}
            traces.append(line | band | {"mode": "none", "showlegend": False, "hoverinfo": "skip"})
        traces.append(line | {"mode": "lines+markers", "line": {"color": colour(index)}})
    budget = max(summary["curve"][-1]["samples"] for summary in summaries.values())
    for name, floor in _floors(summaries).items():
        style = dict(zip(("color", "dash"), FLOOR_STYLES[name], strict=True))
        traces.append(
            {
                "name": f"floor: {name}",
                "x": [0, budget],
                "y": [floor["mean"][metric]] * 2,
                "mode": "lines",
                "line": style,
            }
        )
    return figure(
        traces, title, "Training samples", LABELS[metric], shapes=_shading(ramps), yaxis={"rangemode": "tozero"}
    )


def component_bars(summaries: Summaries) -> Figure:
    entries = [
        (plain(label), summary["final"], colour(index)) for index, (label, summary) in enumerate(summaries.items())
    ]
    entries += [(f"floor: {name}", floor, FLOOR_STYLES[name][0]) for name, floor in _floors(summaries).items()]
    names = [f"{LABELS[metric]}<br>× {weight:.3g}" for metric, weight in WEIGHTS.items()]
    traces = [
        {
            "type": "bar",
            "name": label,
            "x": names,
            "y": [scores["mean"][metric] for metric in WEIGHTS],
            "marker": {"color": shade},
        }
        for label, scores, shade in entries
    ]
    return figure(traces, "FoldScore's components and their weights, on public validation", yaxis={"range": [0, 1.02]})


def loss_figures(label: str, run: Run) -> list[Figure]:
    """Raw and weighted terms, each a mean over a stretch of steps."""
    records = run.training_log()
    logged = dict.fromkeys(name for record in records for name in record)
    terms = [name for name in logged if f"weighted_{name}" in logged]
    stretches = [
        records[part[0] : part[-1] + 1] for part in np.array_split(range(len(records)), MAX_LOSS_POINTS) if len(part)
    ]

    def plot(title: str, keys: dict[str, str]) -> Figure:
        traces = []
        for index, (term, key) in enumerate(keys.items()):
            points = [
                (part[-1]["samples"], [record[key] for record in part if record.get(key) is not None])
                for part in stretches
            ]
            x, y = [x for x, values in points if values], [float(np.mean(values)) for _, values in points if values]
            traces.append({"name": plain(term), "x": x, "y": y, "mode": "lines", "line": {"color": colour(index)}})
        shapes = _shading(fine_tuning_ramps([run]))
        return figure(traces, f"{plain(label)}: {title}", "Training samples", yaxis={"type": "log"}, shapes=shapes)

    if not terms:
        return [plot("loss", {name: name for name in logged if "loss" in name})] if records else []
    return [
        plot("raw terms", {term: term for term in terms}),
        plot("weighted terms", {term: f"weighted_{term}" for term in terms}),
    ]


def fine_tuning_ramps(runs: list[Run]) -> set[tuple[float, float]]:
    """In samples, for the runs whose recipe has the reference model's schedule."""
    ramps = set()
    for run in runs:
        schedule, samples = run.result["recipe"].get("schedule"), run.result["samples"]
        if run.result["submission"] is None and schedule and schedule.get("fine_tuning"):
            start = schedule["fine_tuning_start"]
            ramps.add((start * samples, min(1, start + schedule["fine_tuning_ramp"]) * samples))
    return ramps


def _shading(ramps: set[tuple[float, float]]) -> list[Trace]:
    style = {
        "type": "rect",
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "fillcolor": "#E69F0026",
        "line": {"width": 0},
        "layer": "below",
    }
    return [style | {"x0": start, "x1": stop} for start, stop in sorted(ramps)]


def _floors(summaries: Summaries) -> dict[str, Means]:
    return dict(next(iter(summaries.values()))["floor"])
