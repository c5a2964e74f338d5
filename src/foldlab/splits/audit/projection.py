"""NanoFold's Figure 2: the splits on a UMAP of the pool, beside whole clusters drawn at random (appendix A.1.3)."""

import warnings

import numpy as np

from foldlab.base.errors import missing_extra
from foldlab.base.progress import log
from foldlab.splits.audit.findings import Grid, Maps
from foldlab.splits.audit.space import EmbeddingSpace
from foldlab.splits.pool import Pool, number

GRID = 40
MAX_BACKGROUND = 10_000


def whole_cluster_baseline(pool: Pool, sizes: dict[str, int], seed: int) -> dict[str, np.ndarray]:
    """Masks over the chains: each split takes whole units in random order, with no strata, until it is full."""
    unit = number(pool["unit"].tolist())
    queue = np.argsort(np.random.default_rng(seed).permutation(unit.max() + 1)[unit], kind="stable")
    masks = {}
    for name, size in sizes.items():
        masks[name] = np.zeros(len(pool), bool)
        masks[name][queue[:size]] = True
        # What is left of the last unit goes to no split.
        queue = queue[~np.isin(unit[queue], unit[queue[:size]])]
    return masks


def project_splits(space: EmbeddingSpace, pool: Pool, splits: dict[str, np.ndarray], seed: int) -> Maps:
    """Counts of distinct sequences on a grid, so that no chain can be told from them."""
    try:
        from umap import UMAP
    except ImportError as error:
        raise missing_extra("The UMAP figure", "embeddings") from error
    baseline = whole_cluster_baseline(pool, {name: int(mask.sum()) for name, mask in splits.items()}, seed)
    sets = {
        kind: {name: space.mask(mask) for name, mask in masks.items()}
        for kind, masks in (("ours", splits), ("whole_clusters", baseline))
    }
    background = np.random.default_rng(seed).permutation(len(space.vectors)) < MAX_BACKGROUND
    shown = np.any([background, *(mask for masks in sets.values() for mask in masks.values())], axis=0)
    log.info(f"Laying out {shown.sum():,} sequences with UMAP.")
    with warnings.catch_warnings(action="ignore"):  # It warns that a fixed seed means one thread.
        points = UMAP(min(15, int(shown.sum()) - 1), metric="cosine", init="pca", random_state=seed).fit_transform(
            space.vectors[shown]
        )
    edges = np.histogramdd(points, GRID)[1]

    def counts(mask: np.ndarray) -> Grid:
        return np.histogramdd(points[mask[shown]], edges)[0].astype(int).T.tolist()

    ours, whole_clusters = ({name: counts(mask) for name, mask in masks.items()} for masks in sets.values())
    return {"pool": counts(background), "ours": ours, "whole_clusters": whole_clusters}
