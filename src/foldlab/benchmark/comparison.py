"""Is B better than A? Runs that differ only in their seed form a group, and groups are compared chain by chain."""

import re
from collections import defaultdict
from typing import TypedDict

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import to_json
from foldlab.base.files.configs import Config
from foldlab.base.output.rules import differences
from foldlab.benchmark.results import Run
from foldlab.scoring.statistics import learning_curve_auc, paired_interval

MEASURES = ("foldscore", "lddt_ca", "foldscore_auc")
Group = dict[int, Run]
"""By seed."""


class Difference(TypedDict):
    difference: float
    interval: list[float]
    verdict: str


class RunComparison(TypedDict):
    run: str
    baseline: str
    seeds: int
    baseline_seeds: int
    chains: int
    differs_in: list[str]
    same_budget: bool
    foldscore: Difference
    lddt_ca: Difference
    foldscore_auc: Difference


def group_runs(runs: dict[str, Run]) -> dict[str, Group]:
    """Named by the members' label less its seed number, or else by the first."""
    members = defaultdict(list)
    for label, run in runs.items():
        members[to_json(_setup(run))].append(label)
    groups: dict[str, Group] = {}
    for labels in members.values():
        stems = {re.sub(r"[-_ /]*(seed|s)?[-_]?\d+$", "", label) for label in labels}
        name = stems.pop() if len(stems) == 1 else ""
        name = labels[0] if not name or name in groups or name in runs or len(labels) == 1 else name
        # A repeat with the same seed is no new evidence.
        groups[name] = {runs[label].result["seed"]: runs[label] for label in reversed(labels)}
    return groups


def compare_runs(runs: dict[str, Run], baseline: str | None = None) -> list[RunComparison]:
    """Each group against the baseline, by default the first, on public validation."""
    groups = group_runs(runs)
    wanted = runs.get(baseline or "")
    named = [
        name
        for name, group in groups.items()
        if baseline in (None, name) or (wanted and _setup(wanted) == _setup(_any(group)))
    ]
    # A study's variant keeps its name while it has only one seed.
    named = named or [name for name, group in groups.items() if name == f"{baseline}-seed{min(group)}"]
    if not named:
        raise UserError(f"There is no run {baseline!r} to compare with. Choose from: {', '.join(groups)}.")
    return [_compare(named[0], groups[named[0]], name, group) for name, group in groups.items() if name != named[0]]


def _setup(run: Run) -> Config:
    recipe = {key: value for key, value in run.result["recipe"].items() if key not in ("seed", "run_name")}
    # Runs from before `train.validations` lack the key.
    recipe["train"] = {key: value for key, value in recipe["train"].items() if value is not None}
    return recipe | {"code": run.result["code_sha256"], "batch_size": run.result["track_constants"]["batch_size"]}


def _any(group: Group) -> Run:
    return next(iter(group.values()))


def _compare(first_name: str, first: Group, second_name: str, second: Group) -> RunComparison:
    groups = first, second
    # Seeds do not move a recipe that learns nothing.
    lacks_seeds = any(len(group) < 2 and _any(group).result["parameters"] for group in groups)
    tables = [np.array([_per_chain(group[seed]) for seed in sorted(group)]) for group in groups]

    def measure(name: str) -> Difference:
        before, after = (table[:, MEASURES.index(name)] for table in tables)
        difference, low, high = paired_interval(before, after, same_seeds=first.keys() == second.keys())
        verdict = "better" if low > 0 else "worse" if high < 0 else "no clear difference"
        verdict = "one seed cannot tell" if lacks_seeds else verdict
        return {"difference": difference, "interval": [low, high], "verdict": verdict}

    return {
        "run": second_name,
        "baseline": first_name,
        "seeds": len(second),
        "baseline_seeds": len(first),
        "chains": tables[0].shape[-1],
        "differs_in": differences(_setup(_any(first)), _setup(_any(second))),
        "same_budget": _any(first).result["samples"] == _any(second).result["samples"],
        "foldscore": measure("foldscore"),
        "lddt_ca": measure("lddt_ca"),
        "foldscore_auc": measure("foldscore_auc"),
    }


def _per_chain(run: Run) -> np.ndarray:
    """(measures, chains)."""
    points = run.result["val"]["curve"]
    curve = [[chain for _, chain in sorted(run.chain_scores(index).items())] for index in range(len(points))]
    area = learning_curve_auc(
        [point["samples"] for point in points], [[chain["foldscore"] for chain in chains] for chains in curve]
    )
    return np.array([*([chain[name] for chain in curve[-1]] for name in MEASURES[:2]), area])
