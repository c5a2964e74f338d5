"""Time training and prediction beside minAlphaFold2, with equal lengths, rows and cycles.

Usage: python benchmarks/model_speed.py NANOFOLD_CHECKOUT [--profiles tiny medium] [--lengths 64 146 256] [--rows 52]

The checkout is nanoFold-Competition with its minAlphaFold2 submodule. Both models run through their submission
hooks on the same random batch, each in a process of its own so that peak memory is its own. The peer's block
deletion and its sampling of the cycle count are switched off, since they would change the rows and cycles.
"""

import argparse
import importlib.util
import itertools
import json
import resource
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from unittest import mock

import torch

CYCLES = {"tiny": 1, "medium": 2}
CLUSTERS, EXTRA = 128, 64


def random_batch(length, rows, training):
    generator = torch.Generator().manual_seed(0)
    msa = torch.randint(20, (1, rows, length), generator=generator)
    batch = {
        "chain_id": ["random"],
        "aatype": msa[:, 0].clone(),
        "msa": msa,
        "deletions": torch.zeros_like(msa),
        "msa_mask": torch.ones_like(msa, dtype=torch.bool),
        "residue_index": torch.arange(length)[None],
        "between_segment_residues": torch.zeros(1, length, dtype=torch.long),
        "residue_mask": torch.ones(1, length, dtype=torch.bool),
    }
    if not training:
        return batch
    from foldlab.structure.residues import ATOM_EXISTS

    walk = 2.2 * torch.randn(1, length, 1, 3, generator=generator).cumsum(1)
    return batch | {
        "atom14_positions": walk + torch.randn(1, length, 14, 3, generator=generator),
        "atom14_mask": torch.tensor(ATOM_EXISTS)[batch["aatype"]],
        "resolution": torch.tensor([2.0]),
        "sample_seed": torch.tensor([0]),
    }


def our_hooks(profile):
    from foldlab.base.memory import tune_process
    from foldlab.folding import af2
    from foldlab.training.devices import pick_device

    tune_process()
    pick_device("cpu")
    model = {"profile": profile, "cycles": CYCLES[profile], "recycling": "fixed"}
    return af2, {"model": model | {"msa": {"clusters": CLUSTERS, "extra": EXTRA}}}


def peer_hooks(profile, checkout):
    spec = importlib.util.spec_from_file_location("peer", checkout / "submissions/minalphafold2/submission.py")
    hooks = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(hooks)
    features, randint = hooks.build_msa_features, torch.randint
    hooks.build_msa_features = lambda *a, **k: features(*a, **k | {"block_delete_training_msa": False})

    def all_cycles(*arguments, **options):
        is_cycle_draw = arguments == (1, CYCLES[profile] + 1, (1,))
        return torch.tensor([CYCLES[profile]]) if is_cycle_draw else randint(*arguments, **options)

    mock.patch("torch.randint", all_cycles).start()
    model = {"profile_path": f"third_party/minAlphaFold2/configs/{profile}.toml", "n_cycles": CYCLES[profile]}
    return hooks, {"model": model | {"msa_depth": CLUSTERS, "extra_msa_depth": EXTRA}, "optim": {"lr": 1e-3}}


def measure(who, checkout, profile, length, rows, training, seconds):
    hooks, cfg = our_hooks(profile) if who == "ours" else peer_hooks(profile, Path(checkout))
    cfg |= {"seed": 0, "train": {"max_steps": 30_000}, "_runtime": {"step": 1}}
    model, batch = hooks.build_model(cfg).train(training), random_batch(length, rows, training)
    run = partial(hooks.run_batch, model=model, batch=batch, cfg=cfg, training=training)
    times = []
    while len(times) < 2 or sum(times[1:]) < seconds:
        started = time.perf_counter()
        with torch.set_grad_enabled(training):
            run()["loss"].backward() if training else run()
        times.append(time.perf_counter() - started)
    # The first call compiles and warms up.
    return statistics.median(times[1:]), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout")
    parser.add_argument("--profiles", nargs="+", default=list(CYCLES))
    parser.add_argument("--lengths", nargs="+", type=int, default=[64, 146, 256])
    parser.add_argument("--rows", nargs="+", type=int, default=[192])
    parser.add_argument("--seconds", type=float, default=2, help="the least time to spend on each measurement")
    options = parser.parse_args()
    print("| Profile | Residues | Rows | Task | Ours, s | Peer, s | Speed ratio | Ours, GiB | Peer, GiB |")
    print("|---" * 9 + "|")
    for profile, length, rows, training in itertools.product(
        options.profiles, options.lengths, options.rows, (True, False)
    ):
        jobs = [
            json.dumps([who, options.checkout, profile, length, rows, training, options.seconds])
            for who in ("ours", "peer")
        ]
        outputs = [subprocess.check_output([sys.executable, __file__, "--measure", job]) for job in jobs]
        (ours, our_memory), (peer, peer_memory) = map(json.loads, outputs)
        cells = profile, length, rows, "train" if training else "predict", f"{ours:.3f}", f"{peer:.3f}"
        print("", *cells, f"{peer / ours:.1f}", f"{our_memory:.2f}", f"{peer_memory:.2f}", "", sep=" | ", flush=True)


if __name__ == "__main__":
    print(json.dumps(measure(*json.loads(sys.argv[2])))) if sys.argv[1:2] == ["--measure"] else main()
