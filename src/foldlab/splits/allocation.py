"""Proportional allocation of units to splits."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from foldlab.base.errors import UserError

MAX_DEFAULT_HELD_OUT = 1000

Keys = Callable[[str], np.ndarray]
"""Gives each unit's place in the queue for a named draw; the lowest go first."""


def draw_key(seed: int, tag: str, chain_id: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{seed}:{tag}:{chain_id}".encode()).digest()[:8])


@dataclass(frozen=True)
class Sizes:
    train: int
    val: int
    hidden: int
    paired: bool = False
    """Each hidden unit has one spare partner, and the salt chooses between the two."""


@dataclass(frozen=True, eq=False)
class Units:
    """U units, each standing for one chain."""

    strata: np.ndarray
    """(U,) numbered in the order of their names."""
    isolated: np.ndarray
    """(U,) true where no other unit is close, so that the unit may be held out."""
    buckets: np.ndarray
    """(strata, buckets) true for the buckets that a stratum lies in and whose totals rounding should keep."""

    _quotas: dict[tuple[int, bytes, bytes], np.ndarray] = field(default_factory=dict)

    def resolve_sizes(self, train: int | None, val: int | None, hidden: int | None, spare: int | None) -> Sizes:
        """Fill in the defaults, and refuse what cannot be met."""
        total, isolated = len(self.strata), int(self.isolated.sum())
        tenth = max(1, min(MAX_DEFAULT_HELD_OUT, total // 10))
        val = tenth if val is None else val
        if train is None and spare is None:
            most = min(isolated - val, 2 * (total - val) // 3) // 2
            hidden = max(0, min(tenth, most)) if hidden is None else hidden
            if 0 < hidden <= most:
                return Sizes(total - val - 2 * hidden, val, hidden, paired=True)
        hidden = tenth if hidden is None else hidden
        if train is None:
            left = total - val - hidden
            train = max(1, left - (min(hidden, left // 2) if spare is None else spare))
        if val + hidden <= isolated and train + val + hidden + (spare or 0) <= total:
            return Sizes(train, val, hidden)
        room = min(isolated, total - 1)
        facts = f"The chains form {total} units, which give one chain each, and {isolated} of those can be held out"
        if room < 1:
            raise UserError(f"{facts}. A split needs more unrelated chains.")
        if val + hidden > room:
            val = max(1, val * room // (val + hidden))
            hidden = min(hidden, room - val)
        raise UserError(
            f"These sizes cannot be met. {facts}. The largest that can, with no spare units: "
            f"--train {total - val - hidden} --val {val} --hidden {hidden}."
        )

    def draw_public(self, sizes: Sizes, keys: Keys) -> tuple[np.ndarray, np.ndarray]:
        """(U,) masks of training and validation. Enough isolated units are left over for any salt's hidden split."""
        everything = np.ones(len(self.strata), bool)
        val = self._draw(sizes.val, everything, self.isolated, keys("val"))
        reserve = self._draw(sizes.hidden, everything, self.isolated & ~val, keys("reserve"), 1 + sizes.paired)
        return self._draw(sizes.train, everything, ~val & ~reserve, keys("train")), val

    def draw_hidden(self, sizes: Sizes, public: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, float]:
        """The mask, and the share of it that the best guess finds, on average over salts."""
        available = self.isolated & ~public
        if sizes.paired:
            pairs = self._pairs(np.flatnonzero(available))
            chosen = np.take_along_axis(pairs, keys[pairs].argmin(1, keepdims=True), 1)
            return np.isin(np.arange(len(public)), chosen), 0.5
        hidden, count = self._draw(sizes.hidden, public, available, keys), self.strata.max() + 1
        wanted, room = (np.bincount(self.strata[mask], minlength=count) for mask in (hidden, available))
        chances = np.sort((wanted / room.clip(1))[self.strata[available]])[::-1]
        return hidden, float(chances[: sizes.hidden].sum() / max(1, sizes.hidden))

    def _pairs(self, units: np.ndarray) -> np.ndarray:
        """(U / 2, 2), within a stratum wherever they can be."""
        units = units[np.argsort(self.strata[units], kind="stable")]
        _, first, counts = np.unique(self.strata[units], return_index=True, return_counts=True)
        odd = first[counts % 2 == 1]
        return np.r_[np.delete(units, odd), units[odd]].reshape(-1, 2)

    def _draw(
        self, size: int, like: np.ndarray, available: np.ndarray, keys: np.ndarray, copies: int = 1
    ) -> np.ndarray:
        """`size` times `copies` available units, spread over the strata as the units in `like` are."""
        count = self.strata.max() + 1
        room = np.bincount(self.strata[available], minlength=count)
        weights = np.bincount(self.strata[like], minlength=count)
        if (room // copies).sum() < size:
            size, copies = size * copies, 1
        # Every redraw of an audit asks for the same few quotas.
        if (key := (size, weights.tobytes(), (room // copies).tobytes())) not in self._quotas:
            self._quotas[key] = quotas(size, weights, room // copies, self.buckets)
        wanted = copies * self._quotas[key]
        queue = np.flatnonzero(available)
        queue = queue[np.lexsort((keys[queue], self.strata[queue]))]
        place = np.arange(len(queue)) - (np.cumsum(room) - room)[self.strata[queue]]
        drawn = np.zeros(len(self.strata), bool)
        drawn[queue[place < wanted[self.strata[queue]]]] = True
        return drawn


def quotas(size: int, weights: np.ndarray, room: np.ndarray, buckets: np.ndarray) -> np.ndarray:
    """Whole shares of `size` in proportion to `weights`, none beyond its `room`.

    Shares are rounded down, and the rest go out one by one. Without buckets that is the largest-remainder rule, under
    which a rare class, spread over tiny strata, never gets any. With them, a stratum's remainder counts together
    with those of its buckets.
    """
    if room.sum() < size:
        raise ValueError(f"{size} units were asked of {room.sum()}.")
    total = weights.sum()
    shares = np.minimum(size * weights // total, room)
    for _ in range(size - shares.sum()):
        short = size * weights - shares * total
        claim = short + buckets @ (short @ buckets)
        # Ties go to the larger stratum, then by name. A share passes its ceiling only if all other strata are full.
        shares[np.lexsort((-weights, -claim, short <= 0, shares >= room))[0]] += 1
    return shares
