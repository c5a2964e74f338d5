"""Time foldtoken4 beside the authors' FoldToken4, on one core and the same residues.

Usage: python benchmarks/foldtoken_speed.py FOLDTOKEN_CHECKOUT BACKBONES.jsonl [--lengths 128 512 1024]

The checkout is FoldToken_open, and its own requirements must be importable. It has no weights for this, so both
full-size networks have random ones; `compact` encodes and decodes with the shipped weights, at 256 codes. Training is
one crop's forward and backward pass and an optimizer step. The sides take turns, and each time is the best of three.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from foldtoken_peer import BITS, Peer

from foldlab.base.memory import tune_process
from foldlab.tokenizers.files.sources import Sources
from foldlab.tokenizers.foldtoken.training import OBJECTIVES, build_task, load_profile
from foldlab.tokenizers.foldtoken.weights import frozen
from foldlab.tokenizers.interface import load_tokenizer
from foldlab.training.devices import pick_device
from foldlab.training.samples import Sample

REPEATS = 3


def our_work(name, backbone):
    length = len(backbone)
    profile = load_profile(
        name, [f"training.min_crop={length}", f"training.max_crop={length}", "training.compared_share=1"]
    )
    kind = OBJECTIVES[profile.model.start]
    # As its own relative, so that the step has a second structure to describe.
    relatives = np.stack([np.zeros(length), np.zeros(length), np.arange(length), np.arange(length)]).astype(np.int32)
    objective = kind(profile, [backbone], kind.prepare([backbone], 0) | {"relatives": relatives})
    task = build_task(objective, 1000)
    tokenizer = (
        load_tokenizer("foldtoken4") if name == "compact" else frozen(profile.model, objective.inference_state())
    )
    record = tokenizer.encode(backbone, 2**BITS)

    def train():
        task.optimizer.zero_grad()
        task.compute(task.load([Sample(0, 0)]), 0)["loss"].backward()
        task.optimizer.step()

    return {
        "encode": lambda: tokenizer.encode(backbone, 2**BITS),
        "decode": lambda: tokenizer.decode(record),
        "train": train,
    }


def peer_work(checkout, backbone):
    peer, atoms = Peer(checkout), torch.tensor(backbone.atoms).float()
    return {task: partial(getattr(peer, task), atoms) for task in ("encode", "decode", "train")}


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def main():
    tune_process()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("backbones", type=Path)
    parser.add_argument("--lengths", nargs="+", type=int, default=[512])
    parser.add_argument("--profiles", nargs="+", default=["paper", "compact"])
    options = parser.parse_args()
    torch.set_num_threads(1)
    pick_device("cpu")
    print("| Residues | Profile | Task | Ours, s | Authors', s | Speed ratio |\n" + "|---" * 6 + "|")
    for length in options.lengths:
        backbones = Sources.find([options.backbones]).backbones([])
        backbone = next(one for one in backbones if len(one) >= length).cropped(0, length)
        sides = {name: our_work(name, backbone) for name in options.profiles} | {
            "peer": peer_work(options.checkout, backbone),
        }
        work = {(side, task): run for side, tasks in sides.items() for task, run in tasks.items()}
        rounds = [[seconds(run) for run in work.values()] for _ in range(REPEATS)]
        best = dict(zip(work, np.min(rounds, 0), strict=True))
        for (side, task), ours in best.items():
            if side != "peer":
                peer = best["peer", task]
                print(f"| {length} | {side} | {task} | {ours:.3f} | {peer:.2f} | {peer / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main()
