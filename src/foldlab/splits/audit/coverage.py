"""How well training covers the pool in embedding space (NanoFold, Tables 3 and 4)."""

import numpy as np

from foldlab.splits.audit.findings import Coverage
from foldlab.splits.audit.space import EmbeddingSpace

QUANTILES = {"p50": 0.5, "p90": 0.9, "p95": 0.95}


def audit_coverage(space: EmbeddingSpace, splits: dict[str, np.ndarray], embeddings: str) -> Coverage:
    """`splits` holds masks over the pool's chains."""
    masks = {name: space.mask(chains) for name, chains in splits.items()}
    distances = space.nearest_train(masks["train"])
    sets = {"non_train": ~masks["train"]} | {name: mask for name, mask in masks.items() if name != "train"}
    return {
        "embeddings": embeddings,
        "records": len(space.vectors),
        "measured_records": len(space.probes),
        "neighbours": space.neighbours,
        "nearest_train": {name: gaps(space, distances, mask) for name, mask in sets.items()},
        "density_deciles": _density_deciles(space, masks),
        "occupancy": {
            str(count): {name: occupancy(space, count, mask) for name, mask in masks.items()} for count in space.regions
        },
    }


def gaps(space: EmbeddingSpace, distances: np.ndarray, members: np.ndarray) -> dict[str, float]:
    """Table 3's row for the records in an (R,) mask, given each probe's distance to training."""
    chosen = members[space.probes]
    distances, weights, gap = distances[chosen], space.weights[chosen], distances[chosen] / space.radii[chosen]
    return {
        **dict(zip(QUANTILES, _quantiles(distances, list(QUANTILES.values()), weights).tolist(), strict=True)),
        "gap_p50": float(_quantiles(gap, [0.5], weights)[0]),
        "within_1_radius": float(np.average(gap <= 1, weights=weights)),
        "within_2_radii": float(np.average(gap <= 2, weights=weights)),
    }


def occupancy(space: EmbeddingSpace, count: int, members: np.ndarray) -> dict[str, float]:
    """Table 4: the share of regions with a member, and of the pool's chains in those regions."""
    touched = np.bincount(space.regions[count][members], minlength=count) > 0
    return {"regions": float(touched.mean()), "mass": float(space.region_masses[count][touched].sum())}


def _quantiles(values: np.ndarray, levels: list[float], weights: np.ndarray) -> np.ndarray:
    if (weights == 1).all():
        return np.asarray(np.quantile(values, levels))
    return np.asarray(np.quantile(values, levels, weights=weights, method="inverted_cdf"))


def _density_deciles(space: EmbeddingSpace, masks: dict[str, np.ndarray]) -> dict[str, list[float]]:
    """Each split's shares in the pool's tenths by radius, the densest first."""
    decile = np.searchsorted(_quantiles(space.radii, np.linspace(0.1, 0.9, 9).tolist(), space.weights), space.radii)
    return {
        name: (np.bincount(decile[mask[space.probes]], minlength=10) / mask.sum()).tolist()
        for name, mask in masks.items()
    }
