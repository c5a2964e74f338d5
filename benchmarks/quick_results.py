"""The shipped model's scores beside the network alone and the floors, with checks that it folds real chains.

Usage: python benchmarks/quick_results.py BENCHMARK [--private DIR]

On public validation, or with --private on the hidden split.
"""

import argparse
import time

import numpy as np

from foldlab.base.memory import tune_process
from foldlab.benchmark.evaluation import score_predictions
from foldlab.benchmark.model import Model
from foldlab.benchmark.results import FLOORS
from foldlab.scoring.labels import LABELS
from foldlab.scoring.statistics import bootstrap_interval
from foldlab.splits.stored import Benchmark, PrivateFolder
from foldlab.structure.residues import CA, C, N
from foldlab.training.devices import World, pick_device

SCORES = ("foldscore", "lddt_ca", "gdt_ha_ca", "tm_score", "molprobity_clash_atom14")
DEEP_ROWS = 100


def gyration(points):
    return np.sqrt(points.var(0).sum())


def bond_ranges(chains):
    bonds = {
        "N-CA": [atoms[:, N] - atoms[:, CA] for atoms in chains],
        "CA-C": [atoms[:, CA] - atoms[:, C] for atoms in chains],
        "C-N": [atoms[:-1, C] - atoms[1:, N] for atoms in chains],
    }
    lengths = {name: np.linalg.norm(np.concatenate(vectors), axis=1) for name, vectors in bonds.items()}
    return ", ".join(f"{name} {found.min():.3f} to {found.max():.3f} Å" for name, found in lengths.items())


def measure(name, predictor, data):
    """Prints the table's row, and returns the other findings."""
    predictor.fold("first", data.features(data.ids[0]))  # Compiles the kernels.
    predictions, seconds, radii = {}, [], []
    for id_ in data.ids:
        started, labels = time.perf_counter(), data.labels(id_)
        predictions[id_] = predictor.fold(id_, data.features(id_))
        seconds.append(time.perf_counter() - started)
        radii.append([gyration(ca[labels["ca_mask"]]) for ca in (predictions[id_].atoms[:, CA], labels["ca_coords"])])
    atoms = {id_: prediction.atoms for id_, prediction in predictions.items()}
    scores = np.array([[chain[key] for key in SCORES] for chain in score_predictions(atoms, data).values()])
    lddt, found_fold = scores[:, SCORES.index("lddt_ca")], scores[:, SCORES.index("tm_score")] > 0.5
    cells = [f"{mean:.3f}" for mean in scores.mean(0)]
    cells += [f"{found_fold.mean():.1%}", f"{np.divide(*np.mean(radii, 0)):.2f}"]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)
    if predictions[data.ids[0]].plddt is None:
        return []
    plddt = np.array([prediction.plddt.mean() for prediction in predictions.values()])
    deep = np.array([len(data.features(id_)["msa"]) >= DEEP_ROWS for id_ in data.ids])
    groups = {
        f"{DEEP_ROWS} rows or more": deep,
        "fewer rows": ~deep,
        "pLDDT 60 or more": plddt >= 60,
        "less": plddt < 60,
    }
    return [
        f"95% intervals of FoldScore and lDDT-CA: {bootstrap_interval(scores[:, :2]).T.round(3).tolist()}",
        f"Bonds: {bond_ranges(list(atoms.values()))}",
        f"Seconds a chain: mean {np.mean(seconds):.2f}, most {max(seconds):.2f}",
        f"pLDDT: mean {plddt.mean():.1f}, correlation with lDDT-CA {np.corrcoef(plddt, lddt)[0, 1]:.2f}",
        *(
            f"{group}: {own.sum()} chains, lDDT-CA {lddt[own].mean():.3f}, {found_fold[own].mean():.0%} above 0.5"
            for group, own in groups.items()
        ),
    ]


def main():
    tune_process()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", type=Benchmark)
    parser.add_argument("--private")
    options = parser.parse_args()
    benchmark, world = options.benchmark, World(pick_device("cpu"))
    data = PrivateFolder(options.private, benchmark).data("hidden") if options.private else benchmark.data("val")
    model = Model.shipped(world)
    alone = Model.shipped(world, ["descent.steps=0"])
    floors = {name: Model.of_recipe(name, world) for name in FLOORS}
    header = "", *(LABELS[key] for key in SCORES), "TM-score above 0.5", "Radius of gyration, over the truth's"
    print(f"| {' | '.join(header)} |\n" + "|---" * len(header) + "|")
    findings = measure(model.recipe.name, model, data)
    for name, predictor in {"its network alone": alone, **floors}.items():
        measure(name, predictor, data)
    print("", *findings, sep="\n")


if __name__ == "__main__":
    main()
