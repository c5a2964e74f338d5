"""Encoding by beam search. Each entry holds the frame that its tokens really lead to, so later tokens undo drift."""

from typing import Any, NamedTuple, Self

import numpy as np

from foldlab.base.kernels import LANES, kernel
from foldlab.base.kernels.vectors import (
    add,
    first_lane,
    lanes_below,
    load,
    multiply,
    multiply_add,
    splat,
    splat_from,
    store,
)
from foldlab.tokenizers.steps.units import compose, to_local, unit_frames

LOOK_AHEAD = np.array([2.0, 0.5, 0.5])
"""Entries are ranked also by where they point: by a point this many Å along x, its weight, and that of the y axis."""
MAX_CODES = 4096
_FEATURES = 18


class SearchTable(NamedTuple):
    """K codes, arranged for the search. Blocks of 16 neighbours in the numbering should be neighbours in space."""

    codes: np.ndarray
    """(K, 12)."""
    frames: np.ndarray
    """(K, 12) each code's own frame."""
    blocks: np.ndarray
    """(K / 16, 19, 16): -2 × the features, and their squared length."""
    centres: np.ndarray
    """The same for the blocks' centres, padded to a multiple of 16 with far ones."""
    radii: np.ndarray
    look_ahead: np.ndarray
    vectors: np.ndarray
    """(D, K) for a guided search; D may be 0."""

    @classmethod
    def of(cls, codes: np.ndarray, vectors: np.ndarray | None = None) -> Self:
        codes = np.ascontiguousarray(codes, np.float64)
        columns = np.ascontiguousarray(np.zeros((0, len(codes))) if vectors is None else vectors.T, np.float32)
        features = _features(codes, LOOK_AHEAD).reshape(-1, LANES, _FEATURES)
        centres, padding = features.mean(1), (0, -len(features) % LANES)
        radii = np.pad(np.linalg.norm(features - centres[:, None], axis=-1).max(1) + 1e-2, padding).astype(np.float32)
        centres = np.pad(centres, (padding, (0, 0)), constant_values=1e12).reshape(-1, LANES, _FEATURES)
        return cls(codes, unit_frames(codes), _pack(features), _pack(centres), radii, LOOK_AHEAD, columns)


def _pack(features: np.ndarray) -> np.ndarray:
    rows = np.concatenate([-2 * features, np.square(features).sum(-1, keepdims=True)], -1)
    return np.ascontiguousarray(rows.transpose(0, 2, 1), np.float32)


@kernel
def _with_look_ahead(units: np.ndarray, look_ahead: np.ndarray) -> np.ndarray:
    """(n, 18): five points, and the y axis."""
    frames, extended = unit_frames(units), np.empty((len(units), _FEATURES))
    for index in range(len(units)):
        for at in range(12):
            extended[index, at] = units[index, at]
        for axis in range(3):
            extended[index, 12 + axis] = frames[index, 9 + axis] + look_ahead[0] * frames[index, axis]
            extended[index, 15 + axis] = frames[index, 3 + axis]
    return extended


def _features(units: np.ndarray, look_ahead: np.ndarray) -> np.ndarray:
    return _with_look_ahead(units, look_ahead) * np.repeat([1, *look_ahead[1:]], [12, 3, 3])


@kernel
def _squares(table: np.ndarray, block: int, target: np.ndarray, offset: float) -> Any:
    """`offset` plus the squared distances from the target, less its own squared length, to a block of 16."""
    start = block * (_FEATURES + 1) * LANES
    even, odd = load(table, start + _FEATURES * LANES), splat(offset)
    for feature in range(0, _FEATURES, 2):
        even = multiply_add(load(table, start + feature * LANES), splat_from(target, feature), even)
        odd = multiply_add(load(table, start + (feature + 1) * LANES), splat_from(target, feature + 1), odd)
    return add(even, odd)


@kernel
def _penalise(vectors: np.ndarray, embedding: np.ndarray, penalties: np.ndarray) -> None:
    """How far each code's product with the embedding falls short of the best one's."""
    for start in range(0, len(penalties), LANES):
        product = splat(0.0)
        for dimension in range(len(embedding)):
            product = multiply_add(
                load(vectors, dimension * len(penalties) + start), splat_from(embedding, dimension), product
            )
        store(penalties, start, product)
    best = penalties.max()
    for code in range(len(penalties)):
        penalties[code] = best - penalties[code]


@kernel
def _select(
    table: SearchTable,
    targets: np.ndarray,
    costs: np.ndarray,
    penalties: np.ndarray,
    limit: float,
    scores: np.ndarray,
    picks: np.ndarray,
) -> int:
    """Fill `scores` and `picks` with the best extensions below `limit`, best first, and return their number."""
    blocks, centres, radii = table.blocks, table.centres, table.radii
    width, count, lanes = len(scores), 0, np.empty(LANES, np.float32)
    for entry in range(len(costs)):
        target, length = targets[entry], 0.0
        for feature in range(_FEATURES):
            length += target[feature] ** 2
        for group in range(len(centres) if costs[entry] < limit else 0):
            reach = add(load(radii, group * LANES), splat(np.sqrt(max(0.0, limit - costs[entry]))))
            near = lanes_below(_squares(centres, group, target, length), multiply(reach, reach))
            while near:
                block, near = group * LANES + first_lane(near), near & (near - 1)
                totals = add(_squares(blocks, block, target, length + costs[entry]), load(penalties, block * LANES))
                better = lanes_below(totals, splat(limit))
                store(lanes, 0, totals)
                while better:
                    lane, better = first_lane(better), better & (better - 1)
                    if lanes[lane] < limit:
                        count = min(count + 1, width)
                        rank = count - 1
                        while rank > 0 and scores[rank - 1] > lanes[lane]:
                            scores[rank], picks[rank], rank = scores[rank - 1], picks[rank - 1], rank - 1
                        scores[rank], picks[rank] = lanes[lane], entry * MAX_CODES + block * LANES + lane
                        limit = scores[-1] if count == width else limit
    return count


def beam_search(table: SearchTable, start: np.ndarray, units: np.ndarray, width: int) -> np.ndarray:
    """(n,) tokens whose composed units lie closest to the true (n, 12) ones."""
    return guided_search(
        (table,), np.zeros(len(units), np.int64), np.zeros((len(units), 0), np.float32), start, units, width
    )


@kernel
def guided_search(
    tables: tuple[SearchTable, ...],
    choices: np.ndarray,
    embeddings: np.ndarray,
    start: np.ndarray,
    units: np.ndarray,
    width: int,
) -> np.ndarray:
    """Each unit takes a code from the table of its choice, and gains its (D,) embedding times that code's vector."""
    table = tables[choices[0]]
    extended, history = _with_look_ahead(units, table.look_ahead), np.empty((len(units), width), np.int32)
    penalties = np.zeros(MAX_CODES, np.float32)
    frames, next_frames, local = np.empty((width, 12)), np.empty((width, 12)), np.empty(_FEATURES)
    costs, next_costs, targets = np.zeros(width), np.zeros(width), np.empty((width, _FEATURES), np.float32)
    scores, entries, slack = np.empty(width, np.float32), 1, 1.0
    frames[0] = start
    for index in range(len(units)):
        if index and choices[index] != choices[index - 1]:
            table = tables[choices[index]]
        size = len(table.codes)
        if embeddings.shape[1]:
            _penalise(table.vectors, embeddings[index], penalties[:size])
        for entry in range(entries):
            to_local(frames[entry], extended[index], local, 0, 15, True)
            to_local(frames[entry], extended[index], local, 15, 18, False)
            for feature in range(_FEATURES):
                targets[entry, feature] = local[feature] * (1.0 if feature < 12 else table.look_ahead[feature // 3 - 3])
        # A guess at the last survivor's score prunes most blocks; if it proves too low, it grows.
        wanted, picks, slack = min(width, entries * size), history[index], 2 * slack
        while _select(table, targets, costs[:entries], penalties, slack, scores, picks) < wanted:
            slack *= 4
        entries, slack = wanted, max(1e-3, float(scores[wanted - 1]))
        for rank in range(entries):
            entry, token = divmod(picks[rank], MAX_CODES)
            next_costs[rank] = costs[entry] + penalties[token]
            # Of the last unit, only C and O belong to the segment.
            for at in range(12 if index < len(units) - 1 else 6):
                next_costs[rank] += (targets[entry, at] - table.codes[token, at]) ** 2
            compose(frames[entry], table.frames[token], next_frames[rank])
        frames, next_frames, lowest = next_frames, frames, next_costs[:entries].min()
        for rank in range(entries):
            costs[rank] = next_costs[rank] - lowest
    tokens, entry = np.empty(len(units), np.int64), int(costs[:entries].argmin())
    for index in range(len(units) - 1, -1, -1):
        entry, tokens[index] = divmod(history[index, entry], MAX_CODES)
    return tokens
