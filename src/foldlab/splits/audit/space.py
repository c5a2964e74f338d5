"""The pool in embedding space, prepared so that the coverage of any split is a few look-ups."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.cluster import MiniBatchKMeans

from foldlab.base.errors import UserError
from foldlab.base.kernels import kernel
from foldlab.base.progress import progress
from foldlab.base.workers import core_count, map_threads
from foldlab.splits.pool import Pool, number

NEIGHBOURS = 50
REGION_COUNTS = (100, 200)
MAX_PAIRS, MIN_BACKGROUND = 3_500_000_000, 3000
"""Past that many pairs, the records that no split can draw are sampled: as many as fit, and at least these."""
_LISTED_CANDIDATES, _BLOCK_PAIRS = 32, 1 << 26


def records(pool: Pool) -> tuple[np.ndarray, list[list[str]]]:
    """A record is a distinct sequence. Gives each chain's record, and each record's chain ids."""
    of_chain = number(pool["sequence"].tolist())
    names: list[list[str]] = [[] for _ in range(of_chain.max() + 1)]
    for id_, record in zip(pool["id"], of_chain.tolist(), strict=True):
        names[record].append(id_)
    return of_chain, names


@dataclass(frozen=True, eq=False)
class EmbeddingSpace:
    """R records. P of them are probes, whose neighbourhoods are measured: every unit's own, and all or some others."""

    vectors: np.ndarray
    """(R, width), of unit length."""
    record_of_chain: np.ndarray
    probes: np.ndarray
    """(P,) record numbers."""
    weights: np.ndarray
    """(P,) the records that each probe stands for."""
    radii: np.ndarray
    """(P,) ρ: the cosine distance to the k-th nearest other record."""
    neighbours: int
    """k, which is less than 50 in a small pool."""
    candidates: np.ndarray
    candidate_distances: np.ndarray
    """(P, 32) each probe's nearest records among those that a split can draw, nearest first."""
    regions: dict[int, np.ndarray]
    """(R,) k-means labels for each K that the pool is large enough for."""

    @classmethod
    def of(cls, pool: Pool, record_of_chain: np.ndarray, vectors: np.ndarray) -> Self:
        """`vectors` (R, width) is normalised in place."""
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        if not (np.isfinite(lengths) & (lengths > 0)).all() or len(vectors) < 2:
            raise UserError("Coverage needs at least two embeddings, all finite and none zero.")
        vectors /= lengths[:, None]
        drawable = np.unique(record_of_chain[pool["id"] == pool["unit"]])
        others = np.setdiff1d(np.arange(len(vectors)), drawable)
        count = min(len(others), max(MIN_BACKGROUND, MAX_PAIRS // len(vectors) - len(drawable)))
        probes = np.r_[drawable, np.sort(np.random.default_rng(0).choice(others, count, replace=False))]
        weights = np.r_[np.ones(len(drawable)), np.full(count, len(others) / max(1, count))]
        neighbours = min(NEIGHBOURS, len(vectors) - 1)
        radii, nearest, distances = _neighbourhoods(vectors, probes, drawable, neighbours)
        regions = {count: _regions(vectors, count) for count in REGION_COUNTS if count < len(vectors)}
        return cls(vectors, record_of_chain, probes, weights, radii, neighbours, nearest, distances, regions)

    @cached_property
    def region_masses(self) -> dict[int, np.ndarray]:
        """(K,) each region's share of the pool's chains."""
        return {
            count: np.bincount(labels[self.record_of_chain], minlength=count) / len(self.record_of_chain)
            for count, labels in self.regions.items()
        }

    def mask(self, chains: np.ndarray) -> np.ndarray:
        """(R,) true for the records of the given chains, as indices or a mask."""
        mask = np.zeros(len(self.vectors), bool)
        mask[self.record_of_chain[chains]] = True
        return mask

    def nearest_train(self, train: np.ndarray) -> np.ndarray:
        """(P,) the exact cosine distance to the nearest record in an (R,) mask."""
        listed = train[self.candidates]
        first = listed.argmax(1)[:, None]
        distances = np.take_along_axis(self.candidate_distances, first, 1)[:, 0]
        if len(unlisted := np.flatnonzero(~np.take_along_axis(listed, first, 1))):
            distances[unlisted] = 1 - (self.vectors[self.probes[unlisted]] @ self.vectors[train].T).max(1)
        return np.where(train[self.probes], 0, distances.clip(min=0))


def _neighbourhoods(
    vectors: np.ndarray, probes: np.ndarray, drawable: np.ndarray, neighbours: int
) -> tuple[np.ndarray, ...]:
    everything, listed = np.arange(len(vectors)), min(_LISTED_CANDIDATES, len(drawable))

    def search(similarities: np.ndarray) -> tuple[np.ndarray, ...]:
        # The nearest of all is the probe itself.
        return 1 - _top(similarities, everything, neighbours + 1)[1][:, -1], *_top(similarities, drawable, listed)

    blocks = np.array_split(probes, -(-len(probes) // max(256, _BLOCK_PAIRS // len(vectors))))
    products = np.empty((len(blocks[0]), len(vectors)), np.float32)
    found: list[tuple[np.ndarray, ...]] = []
    for block in progress(blocks, "Finding neighbours", len(blocks)):
        similarities = np.matmul(vectors[block], vectors.T, out=products[: len(block)])
        found += map_threads(search, np.array_split(similarities, core_count()))
    radii, nearest, similarity = (np.concatenate(parts) for parts in zip(*found, strict=True))
    return radii.clip(min=np.finfo(np.float32).eps), nearest, 1 - similarity


@kernel
def _top(similarities: np.ndarray, columns: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best `count` among the given columns, best first. Few beat the worst so far, so one pass is quick."""
    places, values = np.zeros((len(similarities), count), np.int64), np.full((len(similarities), count), -2, np.float32)
    for row in range(len(similarities)):
        worst = values[row, -1]
        for column in columns:
            value = similarities[row, column]
            if value > worst:
                rank = count - 1
                while rank > 0 and values[row, rank - 1] < value:
                    places[row, rank], values[row, rank] = places[row, rank - 1], values[row, rank - 1]
                    rank -= 1
                places[row, rank], values[row, rank] = column, value
                worst = values[row, -1]
    return places, values


def _regions(vectors: np.ndarray, count: int) -> np.ndarray:
    return np.asarray(
        MiniBatchKMeans(count, batch_size=2048, n_init=1, max_iter=20, random_state=0).fit_predict(vectors)
    )
