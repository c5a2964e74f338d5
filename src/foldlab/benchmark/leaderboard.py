"""`foldlab leaderboard`: the runs of one track, ranked."""

from typing import Any

from foldlab.base.errors import UserError
from foldlab.base.files import StrPaths
from foldlab.benchmark.results import Run, find_runs, label_runs, require_same


def rank_runs(paths: StrPaths, track: str | None = None) -> dict[str, Any]:
    """By the track's measure, then the final FoldScore, then the earlier finish.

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
    split = "hidden" if any("hidden" in run.result for run in runs) else "val"
    rank_by = runs[0].result["track_constants"]["rank_by"]
    reasons = {
        label: run.result["off_track"] or ["it has no hidden scores"] * (split not in run.result)
        for label, run in labelled.items()
    }
    entries = [_entry(label, run, split) for label, run in labelled.items() if not reasons[label]]
    entries.sort(key=lambda entry: (-entry[rank_by], -entry["foldscore"], entry["finished"], entry["run"]))
    scored = next(run.result for run in runs if split in run.result)
    return {
        "track": scored["track"],
        "split": split,
        "chains": scored[split]["chains"],
        "rank_by": rank_by,
        "data_fingerprint": scored["data_fingerprint"],
        "scorer_version": scored["scorer_version"],
        "entries": [{"rank": rank, **entry} for rank, entry in enumerate(entries, 1)],
        "floor": scored[split]["floor"],
        "unranked": [{"run": label, "reason": "; ".join(found)} for label, found in reasons.items() if found],
    }


def _entry(label: str, run: Run, split: str) -> dict[str, Any]:
    summary = run.result[split]
    return {
        "run": label,
        "foldscore_auc": summary["auc"]["mean"]["foldscore"],
        "foldscore_auc_interval": summary["auc"]["interval"]["foldscore"],
        "foldscore": summary["final"]["mean"]["foldscore"],
        "lddt_ca": summary["final"]["mean"]["lddt_ca"],
        **summary["final"],
        **{key: run.result[key] for key in ("name", "parameters", "samples", "sealed", "finished")},
    }
