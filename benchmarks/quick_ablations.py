"""What each ingredient of the recipe `quick` is worth, on every second public validation chain.

Usage: python benchmarks/quick_ablations.py BENCHMARK OUT [network] [augmentation] [descent]

`network` trains for 2,000 samples, on crops of 96. `augmentation` does so on 125 chains, which makes about as many
passes over them as the shipped model made over the whole set. Both predict from one start. `descent` changes how the
shipped model predicts. Differences are from each table's first row, with 95% intervals over chains, from one seed.
Finished rows are kept in OUT.
"""

import argparse
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from foldlab.base.files import read_json, safe_name, write_json
from foldlab.base.memory import tune_process
from foldlab.benchmark.batches import training_batch
from foldlab.benchmark.entries.recipes import DataSettings
from foldlab.benchmark.fitting import fit
from foldlab.benchmark.model import Model
from foldlab.data import store
from foldlab.folding.losses.means import cross_entropy
from foldlab.folding.quick import blocks, hooks
from foldlab.folding.quick.distograms import true_bins
from foldlab.nn.muon import adamw
from foldlab.scoring.foldscore import score_arrays
from foldlab.scoring.statistics import paired_interval
from foldlab.splits.stored import Benchmark
from foldlab.structure.record import Chain, Structure
from foldlab.structure.residues import O
from foldlab.tokenizers.backbone import ATOMS, Backbone, Layout
from foldlab.tokenizers.interface import load_tokenizer
from foldlab.tokenizers.records import TokenRecord
from foldlab.training.devices import World, pick_device
from foldlab.training.samples import Sample

SHORT = "train.samples=2000", "train.validations=1", "data.crop_size=96", "descent.starts=1"
FEW_CHAINS, CODES, TOKEN_WEIGHT = 125, 256, 0.15
MEASURES = {"distance_loss": "Distance loss", "lddt_ca": "lDDT-CA", "foldscore": "FoldScore", "tm_score": "TM-score"}
BUILD_MODEL, RUN_BATCH = hooks.build_model, hooks.run_batch


class Tokens:
    """A head for each residue's foldtoken4-1 token. That was fitted elsewhere, which no track would allow."""

    def __init__(self, as_output):
        self.as_output, self.tokenizer, self.logits = as_output, load_tokenizer("foldtoken4-1"), None

    def build_model(self, cfg):
        model = BUILD_MODEL(cfg)
        model.tokens = nn.Linear(cfg["model"]["single"], CODES)
        nn.init.zeros_(model.tokens.weight)
        model.torsions.register_forward_pre_hook(lambda _, inputs: setattr(self, "logits", model.tokens(inputs[0])[0]))
        return model

    def run_batch(self, model, batch, cfg, training):
        answer = RUN_BATCH(model, batch, cfg, training)
        if training:
            aatype, positions, mask = (batch[key][0].numpy() for key in ("aatype", "atom14_positions", "atom14_mask"))
            if (whole := mask[:, :O].all(-1)).any():
                backbone = Backbone.of(Structure("crop", (Chain.from_atoms(aatype, positions, mask),)))
                tokens = torch.tensor(self.tokenizer.encode(backbone, CODES, search=False).tokens)
                answer["loss"] = answer["loss"] + TOKEN_WEIGHT * F.cross_entropy(self.logits[whole], tokens)
        elif self.as_output:
            tokens, origin = self.logits.argmax(-1).numpy(), np.zeros((1, 6), np.float32)
            layout = Layout.of_unknown_chain("predicted", len(tokens))
            record = TokenRecord(layout, "foldtoken4", self.tokenizer.weights, CODES, tokens, origin, searched=False)
            answer["pred_atom14"][0, :, :ATOMS] = torch.from_numpy(self.tokenizer.decode(record).atoms)
        return answer


def token_patch(as_output):
    tokens = Tokens(as_output)
    return patch.multiple(hooks, build_model=tokens.build_model, run_batch=tokens.run_batch)


def no_couplings(_, statistics, residues):
    return torch.zeros(*residues.shape, residues.shape[1], blocks.COUPLINGS)


def tables():
    """Each row's changes: settings, and patches for what has no setting."""
    return {
        "network": {
            "the recipe": [],
            "no covariation": ["model.covariation=false"],
            "no triangles": ["model.triangles=0"],
            "no neighbouring pairs": ["model.pair_window=1"],
            "no pair-to-single update": [patch.object(blocks.PairToSingle, "forward", lambda _, x, *__: 0 * x)],
            "AdamW, at 0.003": [patch.object(hooks, "Muon", adamw), "optim.lr=0.003"],
            "a constant rate": [patch("foldlab.nn.schedule.COOL_DOWN", 1e-9)],
            "tokens as a second target": [token_patch(as_output=False)],
            "tokens as the output": [token_patch(as_output=True), "descent.steps=0"],
            "torsions as the output": ["descent.steps=0"],
            "the recipe, with another seed": ["seed=1"],
        },
        "augmentation": {
            "the recipe": [],
            "no blanks or swaps": ["model.blanks=0", "model.swaps=0"],
        },
        "descent": {
            "the recipe": [],
            "no descent": ["descent.steps=0"],
            "one start": ["descent.starts=1"],
            "no likelihood": ["descent.likelihood=0"],
            "no expected lDDT": ["descent.closeness=0"],
            "covariation withheld": [patch.object(blocks.Covariation, "forward", no_couplings)],
            "no clash term": ["descent.clash=1e-6"],
        },
    }


def trained(changes, dataset, out):
    """Rows that differ only in how they predict share one run."""
    overrides = [change for change in changes if isinstance(change, str)]
    predictor = Model.of_recipe("quick", World(pick_device("cpu")), "laptop", [*SHORT, *overrides])
    out.mkdir(parents=True, exist_ok=True)
    fit(predictor, 8, dataset, out, lambda _: {}, tensorboard=False)
    return predictor


def shipped(changes):
    return Model.shipped(World(pick_device("cpu")), [change for change in changes if isinstance(change, str)])


def few_chains(dataset, folder):
    if not folder.exists():
        store.finish(folder, store.write_shard(folder, 0, map(dataset.example, dataset.ids[::15][:FEW_CHAINS])), {})
    return store.Dataset(folder)


@torch.no_grad()
def measure(predictor, validation):
    rows, whole = [], DataSettings(crop_size=10**6, train_msa_sample_mode="top")
    for index, id_ in list(enumerate(validation.ids))[::2]:
        atoms, batch = (
            predictor.fold(id_, validation.features(id_)).atoms,
            training_batch(validation, whole, [Sample(index, 0)]),
        )
        labels = batch["atom14_positions"], batch["atom14_mask"], batch["aatype"]
        loss = cross_entropy(predictor.network(batch).distances, *true_bins(*labels)).item()
        rows.append(score_arrays(atoms, *(label[0].numpy() for label in labels)) | {"distance_loss": loss})
    return rows


def print_table(results):
    print("\n| | " + " | ".join(MEASURES.values()) + " |\n" + "|---" * (1 + len(MEASURES)) + "|")
    first = next(iter(results.values()))
    for name, rows in results.items():
        cells = []
        for key in MEASURES:
            before, after = (np.array([[row[key] for row in own]]) for own in (first, rows))
            difference, _, high = paired_interval(before, after, same_seeds=True)
            cells.append(f"{after.mean():.3f}" if rows is first else f"{difference:+.3f} ± {high - difference:.3f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


SAME_RUN = {"tokens as the output": "tokens as a second target", "torsions as the output": "the recipe"}


def main():
    tune_process()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", type=Benchmark)
    parser.add_argument("out", type=Path)
    parser.add_argument("tables", nargs="*", default=["network", "augmentation", "descent"])
    options = parser.parse_args()
    training, validation = options.benchmark.data("train"), options.benchmark.data("val")
    for table in options.tables:
        folder, results = options.out / table, {}
        dataset = few_chains(training, options.out / "few-chains") if table == "augmentation" else training
        for name, changes in tables()[table].items():
            if not (path := folder / f"{safe_name(name)}.json").exists():
                with ExitStack() as patches:
                    for change in changes:
                        isinstance(change, str) or patches.enter_context(change)
                    run = folder / safe_name(SAME_RUN.get(name, name))
                    predictor = shipped(changes) if table == "descent" else trained(changes, dataset, run)
                    write_json(path, measure(predictor, validation))
            results[name] = read_json(path)
        print_table(results)


if __name__ == "__main__":
    main()
