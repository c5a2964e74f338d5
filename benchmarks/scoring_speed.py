"""Time FoldScore beside the official scorer, on the 48 test cases.

Usage: python benchmarks/scoring_speed.py NANOFOLD_CHECKOUT
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch

from foldlab.base.workers import map_threads
from foldlab.scoring.foldscore import foldscore, score_arrays


def seconds_per_chain(score, cases, repeats, mapper=map):
    score(*cases[0])
    started = time.perf_counter()
    list(mapper(lambda case: score(*case), cases * repeats))
    return (time.perf_counter() - started) / (len(cases) * repeats)


def main():
    sys.path.insert(0, sys.argv[1])
    from nanofold.metrics import foldscore_components

    arrays = dict(np.load(Path(__file__).parents[1] / "tests/files/foldscore-cases.npz"))
    cases = [
        (model, *(arrays[f"{key.partition('/')[0]}/{name}"] for name in ("atom14_positions", "atom14_mask", "aatype")))
        for key, model in arrays.items()
        if "/pred/" in key
    ]
    official = seconds_per_chain(lambda *case: foldscore_components(*map(torch.tensor, case)), cases, 1)
    print(f"| Scorer | ms a chain | Speed ratio |\n|---|---|---|\n| official | {1000 * official:.0f} | 1 |")
    for name, score, mapper in (
        ("the 12 official values, one chain at a time", foldscore, map),
        ("the same on every core", foldscore, map_threads),
        ("with TM-score, RMSD and symmetric lDDT, on every core", score_arrays, map_threads),
    ):
        ours = seconds_per_chain(score, cases, 20, mapper)
        print(f"| {name} | {1000 * ours:.2f} | {official / ours:.0f} |")


if __name__ == "__main__":
    main()
