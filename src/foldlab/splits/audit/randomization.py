"""Conditional randomization: the committed split among others drawn under the same rules (NanoFold, Table 5)."""

import numpy as np

from foldlab.base.progress import progress
from foldlab.splits.allocation import Sizes
from foldlab.splits.audit.coverage import gaps, occupancy
from foldlab.splits.audit.findings import Randomization
from foldlab.splits.audit.space import REGION_COUNTS, EmbeddingSpace
from foldlab.splits.balance import divergences
from foldlab.splits.pool import Pool, number
from foldlab.splits.stored import BenchmarkLock
from foldlab.splits.strata import FIELDS

REDRAWS = 1000
BETTER = {
    "public_max_jsd": "lower",
    "val_nearest_train_p50": "lower",
    "val_nearest_train_p95": "lower",
    "val_coverage": "higher",
    "non_train_coverage": "higher",
    "train_touched_mass": "higher",
}


def audit_randomization(
    pool: Pool,
    splits: dict[str, np.ndarray],
    lock: BenchmarkLock,
    space: EmbeddingSpace | None,
    redraws: int,
    seed: int,
) -> Randomization:
    """Each redraw is fixed by the seed and its number. Without a space, only the balance is compared."""
    chains, units = np.flatnonzero(pool["id"] == pool["unit"]), pool.units(lock["protocol"])
    buckets = [number(pool.representatives[field].tolist()) for field in FIELDS]
    train, val = splits["train"][chains], splits["val"][chains] & ~splits["train"][chains]
    hidden = int(splits["hidden"].sum()) if "hidden" in splits else 0
    sizes = Sizes(int(train.sum()), int(val.sum()), hidden, lock.get("paired_spares", False))

    def diagnose(train: np.ndarray, val: np.ndarray) -> dict[str, float]:
        values = {"public_max_jsd": max(_largest_jsd(field, train, val) for field in buckets)}
        return values | (_coverage(space, chains[train], chains[val]) if space else {})

    def redraw(index: int) -> dict[str, float]:
        generator = np.random.default_rng([seed, index])
        return diagnose(*units.draw_public(sizes, lambda _: generator.random(len(chains))))

    drawn = [redraw(index) for index in progress(range(redraws), "Redrawing", redraws)]
    metrics: dict[str, dict[str, float | str]] = {
        name: _place(value, np.array([row[name] for row in drawn])) | {"better": BETTER[name]}
        for name, value in diagnose(train, val).items()
    }
    return {"redraws": redraws, "seed": seed, "units": len(chains), "reserve": sizes.hidden, "metrics": metrics}


def _largest_jsd(buckets: np.ndarray, train: np.ndarray, val: np.ndarray) -> float:
    """Among training, validation and the pool, for one field."""
    pool = np.bincount(buckets)
    first, second = (np.bincount(buckets[mask], minlength=len(pool)) for mask in (train, val))
    return float(max(divergences(*pair)[0] for pair in ((first, second), (first, pool), (second, pool))))


def _coverage(space: EmbeddingSpace, train_chains: np.ndarray, val_chains: np.ndarray) -> dict[str, float]:
    train = space.mask(train_chains)
    distances, others = space.nearest_train(train), ~train[space.probes]
    val = gaps(space, distances, space.mask(val_chains))
    values = {
        "val_nearest_train_p50": val["p50"],
        "val_nearest_train_p95": val["p95"],
        "val_coverage": val["within_1_radius"],
        "non_train_coverage": float(np.average((distances / space.radii)[others] <= 1, weights=space.weights[others])),
    }
    if REGION_COUNTS[0] in space.regions:
        values["train_touched_mass"] = occupancy(space, REGION_COUNTS[0], train)["mass"]
    return values


def _place(observed: float, drawn: np.ndarray) -> dict[str, float]:
    at_most, at_least = float((drawn <= observed).mean()), float((drawn >= observed).mean())
    p05, p50, p95 = np.quantile(drawn, [0.05, 0.5, 0.95]).tolist()
    return {
        "observed": observed,
        "p05": p05,
        "p50": p50,
        "p95": p95,
        "percentile": at_most,
        "two_sided": min(1.0, 2 * min(at_most, at_least)),
    }
