"""How far decoded or generated backbones are from real ones, beyond what `tokens evaluate` prints.

Usage: python benchmarks/backbone_quality.py decoded TOKENIZER STRUCTURES...
       python benchmarks/backbone_quality.py solved TRAINING_SET STRUCTURES...
       python benchmarks/backbone_quality.py generated TRAINING_SET FOLDER...

A clash is two backbone atoms, of residues that are not neighbours in a segment, whose van der Waals spheres overlap by
over 0.4 Å; a nitrogen and an oxygen, which can share a hydrogen, may come as near as 2.5 Å. The bond error is the root
mean square from Engh and Huber's lengths. The size is the radius of gyration over 2.2 Å times the length to the 0.38,
and the thinnest structures are the tenth with the largest size. `solved` uses no network, in encoder or decoder.
"""

import argparse
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy.spatial import KDTree

from foldlab.base.workers import map_processes
from foldlab.scoring.global_fit import tm_score
from foldlab.structure.secondary import HELIX, STRAND, secondary_structure
from foldlab.tokenizers.alignment import local_pairs, superposed_pairs
from foldlab.tokenizers.backbone import backbone_rmsd
from foldlab.tokenizers.evaluation import read_backbones
from foldlab.tokenizers.foldtoken.anchored.network import AnchoredNetwork
from foldlab.tokenizers.foldtoken.anchored.step_tree import fit_step_tree
from foldlab.tokenizers.foldtoken.settings import Architecture
from foldlab.tokenizers.foldtoken.weights import frozen
from foldlab.tokenizers.interface import load_tokenizer
from foldlab.tokenizers.search.matching import best_hits
from foldlab.tokenizers.steps.aligner import GAP_EXTEND, GAP_OPEN

RADII = np.array([1.55, 1.7, 1.7, 1.52])
BONDS = np.array([1.458, 1.525, 1.231, 1.329])
SIZES, WRONG_SHARE, CANDIDATES = (32, 256, 4096), 0.05, 50


def clashes(backbone):
    """To 100 residues."""
    lengths = backbone.layout.segment_lengths
    places = (np.arange(len(backbone)) + 2 * np.repeat(np.arange(len(lengths)), lengths)).repeat(4)
    points = backbone.atoms.reshape(-1, 3)
    present = np.flatnonzero(~np.isnan(points[:, 0]))
    first, second = present[KDTree(points[present]).query_pairs(3.0, output_type="ndarray")].T
    limits = np.where((first % 4 - second % 4) ** 2 == 9, 2.5, RADII[first % 4] + RADII[second % 4] - 0.4)
    is_near = np.linalg.norm(points[first] - points[second], axis=1) < limits
    return 100 * (is_near & (np.abs(places[first] - places[second]) > 1)).sum() / len(backbone)


def bond_error(backbone):
    parts = (backbone.atoms[part] for part in backbone.layout.segments)
    vectors = np.concatenate(
        [np.concatenate([np.diff(own[:-1], axis=1), own[1:, :1] - own[:-1, 2:3]], 1) for own in parts]
    )
    return np.sqrt(np.nanmean(np.square(np.linalg.norm(vectors, axis=-1) - BONDS)))


def round_trip(tokenizer, size, numbered):
    generator, truth = np.random.default_rng(numbered[0]), numbered[1]
    record = tokenizer.encode(truth, size, search=False)
    decoded = tokenizer.decode(record)

    wrong = generator.choice(len(truth), int(WRONG_SHARE * len(truth) + generator.random()), replace=False)
    tokens = record.tokens.copy()
    tokens[wrong] = (tokens[wrong] + generator.integers(1, size, len(wrong))) % size
    others = map(tokenizer.decode, [replace(record, tokens=tokens), replace(record, scales=None)])
    errors = [backbone_rmsd(one, truth) for one in (decoded, *others)]
    return *errors, clashes(decoded), clashes(truth), bond_error(decoded), bond_error(truth)


def size_of(backbone):
    return np.sqrt(backbone.atoms[:, 1].var(0).sum()) / (2.2 * len(backbone) ** 0.38)


def decoded(name, *sources):
    tokenizer, backbones = load_tokenizer(name), read_backbones(sources, [])
    thinnest = np.argsort([*map(size_of, backbones)])[-max(1, len(backbones) // 10) :]
    print("| Codes | RMSD | 5% wrong | No scales | Clashes | Originals' | Bond error | Originals' | Thinnest |")
    for size in SIZES:
        rows = np.array(list(map_processes(partial(round_trip, tokenizer, size), enumerate(backbones))))
        print(
            "",
            size,
            *(f"{value:.3f}" for value in (*rows.mean(0), rows[thinnest, 0].mean())),
            "",
            sep=" | ",
            flush=True,
        )


def solved(training_set, *sources):
    """An untrained network changes nothing, as its heads start at zero."""
    size = Architecture(start="anchors", rounds=["chain"], window_width=4)
    tree = {
        name: torch.from_numpy(array) for name, array in fit_step_tree(read_backbones([training_set], []), 0).items()
    }
    tokenizer = frozen(size, AnchoredNetwork(size).state_dict() | tree)

    def errors(truth):
        return [backbone_rmsd(tokenizer.composed(tokenizer.encode(truth, codes)), truth) for codes in SIZES]

    for source in sources:
        print(source, np.mean(list(map_processes(errors, read_backbones([source], []))), 0).round(3), flush=True)


def shape(backbone):
    chain = backbone.to_structure().chains[0]
    states = secondary_structure(chain.aatype, chain.positions, chain.mask)
    return size_of(backbone), clashes(backbone), (states == HELIX).mean(), (states == STRAND).mean()


def generated(training_set, *folders):
    """The best TM-score is among the training chains that `steps` ranks first, so it is a lower bound."""
    steps = load_tokenizer("steps")
    table, known = steps.substitution_matrix(), [*map(steps.search_entry, read_backbones([training_set], []))]

    def likeness(query, target):
        seed = local_pairs(table.astype(np.float32)[query.features].take(target.features, 1), GAP_OPEN, GAP_EXTEND)
        own, other = superposed_pairs(query.alpha_carbons, target.alpha_carbons, seed, 3, 8)[0].T
        return tm_score(query.alpha_carbons[own], target.alpha_carbons[other], len(query.features)) if len(own) else 0

    print("| Chains | Size | Clashes | Helix | Strand | Best TM-score |")
    for folder in folders:
        backbones = read_backbones([folder], [])
        queries = [*map(steps.search_entry, backbones)]
        ranked = zip(queries, best_hits(table, queries, known, CANDIDATES), strict=True)
        best = [max(likeness(query, known[index]) for index, _ in hits) for query, hits in ranked]
        means = *np.mean([*map(shape, backbones)], 0), np.mean(best)
        print("", folder, *(f"{value:.2f}" for value in means), "", sep=" | ", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["decoded", "solved", "generated"])
    parser.add_argument("arguments", nargs="+")
    options = parser.parse_args()
    {"decoded": decoded, "solved": solved, "generated": generated}[options.task](*options.arguments)
