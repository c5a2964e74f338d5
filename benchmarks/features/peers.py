"""The peers' commands for the same work. Each function lays out what its command reads, which is not timed.

nanoFold-Competition needs Biopython and tqdm, and FoldToken_open its own requirements, on the PYTHONPATH.
"""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Peer(NamedTuple):
    project: str
    command: Callable
    """From the checkout, the inputs and a folder, the words after `python`."""


def flags(**values):
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]


def write_json(path, content):
    path.write_text(json.dumps(content, default=str))
    return path


def write_official(folder, chains, alignment=None):
    """Chains in the official npz form, with their manifest."""
    from foldlab.data.alignments import Alignment
    from foldlab.data.example import alignment_features
    from foldlab.data.official.arrays import from_official
    from foldlab.data.official.npz import write_example

    for id_, chain in chains.items():
        features = alignment_features(alignment or Alignment.of_sequence(chain.aatype))
        labels = {"atom14_positions": chain.positions, "atom14_mask": chain.mask}
        write_example(folder, from_official(id_, features, labels))
    (folder / "all.txt").write_text("\n".join(chains))


def score(pairs):
    """It reads arrays, and so is spared the parsing and pairing of files."""

    def command(checkout, inputs, folder):
        from foldlab.benchmark.results import write_prediction
        from foldlab.structure.reading import read_structure

        truths = {}
        for model, truth in pairs(inputs):
            truths[truth.stem] = read_structure(truth).chains[0]
            write_prediction(folder / "models", truth.stem, read_structure(model).chains[0].positions, "last.pt")
        write_official(folder, truths)
        summary = {
            "mode": "predict",
            "track": "unlimited",
            "split": "val",
            "checkpoints": [{"ckpt": "last.pt", "step": 0}],
        }
        summary |= {"pred_out_dir": folder / "models", "manifest_path": folder / "all.txt", "crop_size": 10_000}
        return [
            checkout / "score.py",
            *flags(prediction_summary=write_json(folder / "summary.json", summary), device="cpu"),
            *flags(features_dir=folder / "processed_features", labels_dir=folder / "processed_labels"),
        ]

    return Peer("nanofold", command)


def preprocess(checkout, inputs, folder):
    (folder / "all.txt").write_text("\n".join(f"{file.stem}_A" for file in (inputs.raw / "mmcif").iterdir()))
    return [
        checkout / "scripts/preprocess.py",
        *flags(raw_root=inputs.raw, mmcif_root=inputs.raw / "mmcif", manifest=folder / "all.txt"),
        *flags(processed_features_dir="features", processed_labels_dir="labels"),
        *("--disable-templates", "--allow-failures"),
    ]


def build_manifests(checkout, inputs, folder):
    cache = json.loads((inputs.tables / "cache.json").read_text())
    classes = {"secondary_structure_class": "alpha", "domain_architecture_class": "alpha", "accepted": True}
    shares = {"helix_fraction": 1, "beta_fraction": 0, "coil_fraction": 0}
    metadata = {"chains": [{"chain_id": id_, **classes, **shares} for id_ in cache]}
    (folder / "salt.txt").write_text("salt" * 16)
    held_out = max(1, len(cache) // 12)
    return [
        checkout / "scripts/build_manifests.py",
        *flags(chain_data_cache=inputs.tables / "cache.json", out_dir="public", hidden_out_dir="private"),
        *flags(structure_metadata=write_json(folder / "metadata.json", metadata), lock_file="lock.json"),
        *flags(train_size=6 * held_out, val_size=held_out, hidden_val_size=held_out, private_lock_file="private.json"),
        *flags(hidden_split_salt_file=folder / "salt.txt"),
    ]


def tiny_config(checkout, folder, data, manifests, samples, crop_size):
    """The official tiny submission, with 8 samples to a step and one validation."""
    import yaml

    config = yaml.safe_load((checkout / "submissions/minalphafold2/config.yaml").read_text())
    # The code must lie beside its config, and finds the model two folders above.
    shutil.copytree(checkout / "submissions/minalphafold2", entry := folder / "submissions/tiny", dirs_exist_ok=True)
    shutil.copytree(checkout / "third_party", folder / "third_party", dirs_exist_ok=True)
    config["data"] |= {f"processed_{name}_dir": data / f"processed_{name}" for name in ("features", "labels")}
    config["data"] |= {"train_manifest": manifests[0], "val_manifest": manifests[1], "crop_size": crop_size}
    config["train"] |= dict.fromkeys(("max_steps", "eval_every", "save_every"), samples // 8) | {"grad_accum_steps": 8}
    (entry / "config.yaml").write_text(yaml.safe_dump(json.loads(json.dumps(config, default=str))))
    return flags(config=entry / "config.yaml", track="unlimited")


def train(checkout, inputs, folder):
    manifests = [inputs.npz / "manifests" / name for name in ("train.txt", "val.txt")]
    return [checkout / "train.py", *tiny_config(checkout, folder, inputs.npz, manifests, inputs.size.samples, 128)]


def predict(checkout, inputs, folder):
    from foldlab.data.alignments import read_alignment
    from foldlab.structure.reading import read_structure

    chain = read_structure(inputs.chain / "true.cif").chains[0]
    write_official(folder, {"1abc_A": chain}, read_alignment(inputs.chain / "chain.a3m"))
    manifests = [folder / "all.txt"] * 2
    training = [sys.executable, checkout / "train.py", *tiny_config(checkout, folder, folder, manifests, 8, 32)]
    subprocess.run(training, check=True, stdout=sys.stderr)
    return [
        checkout / "predict.py",
        *tiny_config(checkout, folder, folder, manifests, 8, len(chain)),
        *flags(ckpt=next(folder.rglob("ckpt_last.pt")), split="val", pred_out_dir="predicted"),
    ]


def foldtoken(task, source):
    """Its own commands need CUDA and weights, so its network is called with random ones, on arrays."""

    def command(checkout, inputs, folder):
        import numpy as np

        from foldlab.tokenizers.files.sources import Sources
        from foldlab.tokenizers.foldtoken.inputs import Inputs

        chains = [Inputs.of([backbone]).atoms.numpy() for backbone in Sources.find([source(inputs)]).backbones([])]
        np.savez(folder / "chains.npz", *(chains[: inputs.size.samples // 8] if task == "train" else chains))
        return [Path(__file__).parents[1] / "foldtoken_peer.py", checkout, task, folder / "chains.npz"]

    return Peer("foldtoken", command)


PREPROCESS, BUILD_MANIFESTS = Peer("nanofold", preprocess), Peer("nanofold", build_manifests)
TRAIN, PREDICT = Peer("nanofold", train), Peer("nanofold", predict)
