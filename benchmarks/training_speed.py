"""Samples a second of whole training steps, loading included, on the `limited` track's shapes.

Usage: python benchmarks/training_speed.py [--device cuda] [--recipe af2-medium] [--steps 60] [--set KEY=VALUE ...]

The chains are the bundled sample's, with their alignments repeated to 192 rows. The first half of the steps is left
out, and the median taken, because compiling each new bucket of shapes takes a while.
"""

import argparse
import statistics
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from foldlab.base.memory import tune_process
from foldlab.benchmark.results import Run
from foldlab.benchmark.run import RunOptions, train
from foldlab.data import store
from foldlab.data.build import build_dataset
from foldlab.demo.sample import unpack_sample
from foldlab.splits.split import SplitSettings, make_split

ROWS = 192


def deepened(example):
    rows = np.arange(ROWS) % len(example.features["msa"])
    return replace(
        example, features=example.features | {name: example.features[name][rows] for name in ("msa", "deletions")}
    )


def main():
    tune_process()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--recipe", default="af2-medium")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--set", nargs="*", default=[])
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        build_dataset([unpack_sample(folder)], folder / "shallow")
        shallow = store.Dataset(folder / "shallow")
        store.finish(
            folder / "deep",
            store.write_shard(folder / "deep", 0, (deepened(shallow.example(id_)) for id_ in shallow.ids)),
            {},
        )
        make_split(
            folder / "deep", folder / "public", folder / "private", SplitSettings(val=1, hidden=0, protocol="paper")
        )
        overrides = [*(["schedule.fine_tuning=false"] if options.recipe.startswith("af2") else []), *options.set]
        run = RunOptions("limited", 8 * options.steps, overrides=overrides, device=options.device)
        result = train(folder / "public", options.recipe, folder / "run", run)
        steps = [step["seconds"] for step in Run(folder / "run").training_log()[options.steps // 2 :]]
    print(f"{options.recipe} on {result['device']}: {8 / statistics.median(steps):.1f} samples a second")


if __name__ == "__main__":
    main()
