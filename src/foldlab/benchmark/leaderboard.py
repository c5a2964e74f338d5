"""`foldlab leaderboard`: the runs of one track, ranked."""

from typing import Literal, TypedDict

from foldlab.base.errors import UserError
from foldlab.base.files import StrPaths
from foldlab.benchmark.results import find_runs, label_runs, require_same
from foldlab.benchmark.summaries import Means, RunResult, SplitScores


class Entry(Means):
    rank: int
    run: str
    foldscore_auc: float
    foldscore_auc_interval: list[float]
    foldscore: float
    lddt_ca: float
    name: str
    parameters: int
    samples: int
    sealed: bool
    finished: str


class Leaderboard(TypedDict):
    track: str
    split: Literal["hidden", "val"]
    chains: int
    rank_by: Literal["foldscore_auc", "foldscore"]
    data_fingerprint: str
    scorer_version: int
    entries: list[Entry]
    floor: dict[str, Means]
    unranked: list[dict[str, str]]


def rank_runs(paths: StrPaths, track: str | None = None) -> Leaderboard:
    """Rank runs by their track's measure, then the final FoldScore, then the earlier finish.

    The ranking is on the hidden split, or on public validation if no run has hidden scores.
    """
    runs = find_runs(paths)
    tracks = sorted({run.result["track"] for run in runs})
    if (track is None and len(tracks) > 1) or track not in (None, *tracks):
        raise UserError(
            f"The runs are on the tracks {', '.join(tracks)}, and a leaderboard has one. Pass --track with one of them."
        )
    labelled = label_runs([run for run in runs if track in (None, run.result["track"])])
    runs = list(labelled.values())
    require_same(runs, "track_constants", "track definitions")
    split: Literal["hidden", "val"] = "hidden" if any("hidden" in run.result for run in runs) else "val"
    rank_by: Literal["foldscore_auc", "foldscore"] = runs[0].result["track_constants"]["rank_by"]
    reasons = {
        label: run.result["off_track"] or ["it has no hidden scores"] * (split not in run.result)
        for label, run in labelled.items()
    }
    entries = [_entry(label, run.result, run.result[split]) for label, run in labelled.items() if not reasons[label]]
    entries.sort(key=lambda entry: (-entry[rank_by], -entry["foldscore"], entry["finished"], entry["run"]))
    scored = next(run.result for run in runs if split in run.result)
    return {
        "track": scored["track"],
        "split": split,
        "chains": scored[split]["chains"],
        "rank_by": rank_by,
        "data_fingerprint": scored["data_fingerprint"],
        "scorer_version": scored["scorer_version"],
        "entries": [entry | {"rank": rank} for rank, entry in enumerate(entries, 1)],
        "floor": scored[split]["floor"],
        "unranked": [{"run": label, "reason": "; ".join(found)} for label, found in reasons.items() if found],
    }


def _entry(label: str, result: RunResult, scores: SplitScores) -> Entry:
    return {
        "rank": 0,
        "run": label,
        "foldscore_auc": scores["auc"]["mean"]["foldscore"],
        "foldscore_auc_interval": scores["auc"]["interval"]["foldscore"],
        "foldscore": scores["final"]["mean"]["foldscore"],
        "lddt_ca": scores["final"]["mean"]["lddt_ca"],
        **scores["final"],
        "name": result["name"],
        "parameters": result["parameters"],
        "samples": result["samples"],
        "sealed": result["sealed"],
        "finished": result["finished"],
    }
