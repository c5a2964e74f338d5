"""The recipe `quick`: its features against their definitions, and its descent against autograd and known answers."""

import json
from dataclasses import asdict
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import vonmises

from foldlab.benchmark.batches import prediction_batch
from foldlab.benchmark.entries.recipes import load_recipe, resolve
from foldlab.benchmark.tracks import load_track
from foldlab.data.alignments import read_queries
from foldlab.data.example import alignment_features
from foldlab.folding.quick import alignment, hooks
from foldlab.folding.quick.augmentation import swap_query
from foldlab.folding.quick.descent import fold
from foldlab.folding.quick.descent.kinematics import TorsionTree, solve_inertia, turn
from foldlab.folding.quick.descent.potential import Potential, to_angles
from foldlab.folding.quick.distograms import ALPHA_MAP, BINS, expected_lddt, true_bins
from foldlab.folding.quick.mixtures import BACKBONE, COMPONENTS, SIDE_CHAIN, Mixture, output_width
from foldlab.folding.quick.restraints import Restraints
from foldlab.folding.quick.settings import Descent
from foldlab.geometry.building import build_chain
from foldlab.geometry.measuring import torsions
from foldlab.scoring.foldscore import score_arrays
from foldlab.structure.residues import ATOM_EXISTS, CA, GAP, to_tokens
from foldlab.structure.superposition import rmsd
from helpers import foldlab


def as_torsions(angles):
    angles = torch.as_tensor(angles).view(1, -1, 7)
    return torch.stack([angles.sin(), angles.cos()], -1).float()


def random_chain(seed, length):
    generator = np.random.default_rng(seed)
    aatype, angles = torch.tensor(generator.integers(21, size=(1, length))), generator.uniform(-3, 3, 7 * length)
    return (
        aatype,
        angles,
        TorsionTree.of(build_chain(as_torsions(angles), aatype)[0].numpy(), aatype[0].numpy()),
        generator,
    )


def random_restraints(length):
    mixtures = (Mixture.of(torch.randn(1, length, output_width(part))) for part in (BACKBONE, SIDE_CHAIN))
    return Restraints(*mixtures, torch.randn(1, length, length, 2, BINS))


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.integers(1, 12))
def test_turning_the_tree_gives_the_chain_that_is_built_from_the_new_torsions(seed, length):
    aatype, angles, tree, generator = random_chain(seed, length)
    changes, exists = generator.uniform(-3, 3, len(angles)), ATOM_EXISTS[aatype[0].numpy()]
    built = build_chain(as_torsions(angles + changes), aatype)[0].numpy()
    assert rmsd(turn(tree, changes)[0][exists], built[exists]) < 2e-3


def test_the_inertia_solver_agrees_with_the_dense_system():
    aatype, angles, tree, generator = random_chain(0, 6)
    exists, (points, motions) = ATOM_EXISTS[aatype[0].numpy()], turn(tree, np.zeros(len(angles)))
    moves = [(turn(tree, 0.01 * row)[0] - turn(tree, -0.01 * row)[0])[exists].ravel() / 0.02 for row in np.eye(42)]
    rigid = [move.ravel() for axis in np.eye(3) for move in (np.cross(axis, points[exists]), 0 * points[exists] + axis)]
    jacobian, stiffness = np.array(moves + rigid).T, generator.uniform(1, 9, 42)
    torques = generator.normal(size=42) * np.isin(np.arange(42), tree.torsions)
    expected = np.linalg.solve(0.3 * jacobian.T @ jacobian + np.diag([*stiffness, *[0] * 6]), [*torques, *[0] * 6])
    np.testing.assert_allclose(solve_inertia(tree, points, motions, torques, stiffness, 0.3), expected[:42], atol=1e-3)


@pytest.mark.parametrize("clash", [0, 5])
def test_the_gradient_is_that_of_the_energy(clash):
    torch.manual_seed(0)
    aatype, angles, _, generator = random_chain(1, 14)
    potential = Potential(random_restraints(14), aatype, Descent(likelihood=1))
    assert potential.evaluate(angles, 10).energy > potential.evaluate(angles, 5).energy
    for direction in generator.normal(size=(4, len(angles))):
        ahead, behind = (potential.evaluate(angles + step * direction, clash).energy for step in (3e-4, -3e-4))
        assert potential.evaluate(angles, clash).gradient @ direction == pytest.approx(
            (ahead - behind) / 6e-4, abs=1, rel=0.005
        )


def test_a_mixture_s_density_is_scipy_s():
    torch.manual_seed(0)
    mixture, angles = Mixture.of(2 * torch.randn(output_width(BACKBONE))), torch.tensor([0.4, -2.0])
    sines, cosines = mixture.vectors.numpy().transpose(2, 0, 1)
    parts = 2 * np.pi * vonmises.pdf(angles, np.hypot(sines, cosines), np.arctan2(sines, cosines))
    for mask in ([True, True], [False, True]):
        found = mixture.log_density(torch.stack([angles.sin(), angles.cos()], -1), torch.tensor(mask))
        assert found.exp() == pytest.approx(mixture.log_weights.exp().numpy() @ parts[:, mask].prod(1), rel=1e-3)


def test_true_distances_and_vague_torsions_give_back_the_fold_without_clashes(chain):
    aatype, length = torch.tensor(to_tokens(chain.sequence)).long()[None], len(chain.sequence)
    positions, mask = torch.tensor(chain.positions).float()[None], torch.tensor(chain.mask)[None]
    logits = -((torch.arange(BINS) - true_bins(positions, mask, aatype)[0][..., None]) ** 2).float()
    noise = 0.25 * torch.randn(1, length, 7, 2, generator=torch.Generator().manual_seed(0))
    vectors = 6 * (torsions(positions, mask, aatype)[0] + noise)[:, :, None].expand(-1, -1, COMPONENTS, -1, -1)
    weights = torch.zeros(1, length, COMPONENTS).log_softmax(-1)
    restraints = Restraints(*(Mixture(weights, vectors[:, :, :, part]) for part in (BACKBONE, SIDE_CHAIN)), logits)
    alone, folded = (build_chain(fold(restraints, aatype, Descent(steps=steps)), aatype) for steps in (0, 250))
    before, after = (score_arrays(one[0].numpy(), chain.positions, chain.mask, aatype[0]) for one in (alone, folded))
    assert after["rmsd_ca"] < 1 < 3 < before["rmsd_ca"] and after["molprobity_clash_atom14"] > 0.95
    assert np.abs(np.cos(to_angles(torsions(folded, mask, aatype)[0])[7::7])).min() > 0.9
    for atoms, scores in ((alone, before), (folded, after)):
        confidence = expected_lddt(20 * logits[:, :, :, ALPHA_MAP], atoms[:, :, CA]).mean() / 100
        assert confidence == pytest.approx(scores["lddt_ca"], abs=0.1)


def test_couplings_are_the_shrunk_inverse_covariance_and_find_a_planted_pair():
    msa = torch.randint(4, (1, 120, 12), generator=torch.Generator().manual_seed(0))
    msa[0, :, 9], msa[0, 100:, :2] = (msa[0, :, 3] + 7) % 20, GAP
    statistics = alignment.msa_statistics(msa, 0 * msa, msa >= 0)
    flat, whitened = statistics.deviations[0].flatten(1), alignment.whiten(statistics)
    shrinkage, identity = alignment.SHRINKAGE / statistics.depth.sqrt(), torch.eye(240)
    expected = identity - shrinkage * torch.linalg.inv(flat.T @ flat + shrinkage * identity)
    torch.testing.assert_close(whitened[0].flatten(1).T @ whitened[0].flatten(1), expected, atol=1e-4, rtol=0)
    scores = alignment.coupling_scores(whitened, statistics.profile, torch.ones(1, 12, dtype=torch.bool))[0, :, :, 1]
    assert divmod(int(scores.triu().argmax()), 12) == (3, 9)


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    network = hooks.build_model(asdict(hooks.Settings())).eval().requires_grad_(False)
    for weight in network.parameters():
        weight += 0.02 * torch.randn_like(weight)
    return network


def test_padding_and_batch_mates_change_no_restraint(model, sample):
    features = [alignment_features(read_queries(path)[0][1]) for path in sorted(sample.glob("*.a3m"))[:40:13]]
    together = model(prediction_batch("abcd", features, 192))
    assert len({one["msa"].shape for one in features}) == 4
    for index, one in enumerate(features):
        alone = model(prediction_batch("a", [one], 192))
        torch.testing.assert_close(together.of_one(index, len(one["aatype"])), alone, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("crop", [31, 32])
def test_the_quarters_of_training_are_the_distances_of_prediction(model, batch_of, crop):
    batch = batch_of("1a7w_A", crop=crop)
    whole = model(batch).distances
    for row, column in product((0, 1), repeat=2):
        first, second = (model.quarter(batch, shift, row, column).distances for shift in (0, 1))
        assert not torch.allclose(first, second, atol=0.01)
        torch.testing.assert_close(whole[:, row::2, column::2], (first + second) / 2)


def test_a_swapped_query_is_one_real_row_with_the_query_in_its_gaps():
    msa = torch.tensor([[0, 0, 0], [1, GAP, 1], [2, 2, 2], [3, 3, 3]]).expand(600, -1, -1)
    torch.manual_seed(0)
    swapped = swap_query(msa, msa != 3, chance=0.5)
    queries, counts = swapped[:, 0].unique(dim=0, return_counts=True)
    assert queries.tolist() == [[0, 0, 0], [1, 0, 1], [2, 2, 2]] and swapped[:, 1:].equal(msa[:, 1:])
    assert counts.tolist() == pytest.approx([400, 100, 100], abs=30)


@pytest.mark.parametrize("recipe", ["quick", "quick-large"])
def test_every_weight_learns_from_a_padded_batch(batch_of, recipe):
    cfg = resolve(load_recipe(recipe), load_track("limited"))[0].config
    torch.manual_seed(0)
    network, batch = hooks.build_model(cfg), batch_of("1a7w_A", "1b67_A", crop=40)
    batch["residue_mask"][1, 17:], batch["msa_mask"][1, :, 17:] = False, False
    for head in (network.distances, network.torsions):
        torch.nn.init.normal_(head.weight, std=0.1)
    for quarter in product((0, 1), repeat=2):
        terms = hooks.loss_terms(network.quarter(batch, 1, *quarter), batch, batch["aatype"], *quarter)
        sum(terms.values()).sum().backward()
    assert [name for name, weight in network.named_parameters() if not 0 < weight.grad.norm() < torch.inf] == []


@pytest.mark.parametrize("sequence", ["G", "XP", "AXW", "XXXXXXXX", "MKVLAAGIVPQ"])
def test_any_lone_sequence_gets_a_chain_and_a_confidence(model, tmp_path, sequence):
    (tmp_path / "query.fasta").write_text(f">query\n{sequence}\n")
    batch = prediction_batch("a", [alignment_features(read_queries(tmp_path / "query.fasta")[0][1])], 192)
    answer = hooks.run_batch(model, batch, asdict(hooks.Settings()), training=False)
    assert answer["pred_atom14"].isfinite().all() and ((answer["plddt"] >= 0) & (answer["plddt"] <= 100)).all()
    assert ((answer["pred_atom14"][0, :, CA].diff(dim=0).norm(dim=-1) - 3.8).abs() < 0.1).all()


def test_it_learns_through_the_runner_and_predicts_with_a_confidence(small_split, sample, tmp_path):
    small = (
        "model.single=32",
        "model.pair=16",
        "model.pair_blocks=1",
        "model.triangles=1",
        "descent.starts=1",
        "descent.steps=40",
    )
    options = [word for text in (*small, "train.validations=1") for word in ("--set", text)]
    run = tmp_path / "run"
    assert foldlab("train", small_split[0], "--recipe", "quick", "--samples", 320, *options, "--out", run).status == 0
    log = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    assert all(log[-1][term] < log[0][term] - 0.3 for term in ("distances", "backbone", "side_chain"))
    found = foldlab("predict", sample / "1a7w_A.a3m", "--model", run, "--out", tmp_path / "out", "--json").json
    assert 10 < found["predictions"][0]["plddt"] < 90
