from dataclasses import replace

import numpy as np
import pytest
import torch

from foldlab.folding import af2
from foldlab.folding.af2.msa_features import MsaSettings, msa_features, uniform
from foldlab.folding.af2.network import AlphaFold, NetworkSettings
from foldlab.folding.af2.objective import loss_terms
from foldlab.folding.af2.profiles import PROFILES
from foldlab.folding.af2.settings import Loss, Model, Schedule, Weights
from foldlab.folding.af2.structure_module import InvariantPointAttention
from foldlab.geometry.frames import from_quaternions
from foldlab.geometry.measuring import group_frames, torsions
from foldlab.scoring.foldscore import score_arrays
from foldlab.structure.residues import MASK
from helpers import rigid_motion

FINE_TUNING = 29_000


@pytest.mark.parametrize(
    ("profile", "cycles", "official"), [("tiny", 1, 75_938), ("medium", 2, 2_797_458), ("full", 3, 92_907_930)]
)
def test_sizes_are_the_official_ones_without_templates(profile, cycles, official):
    with torch.device("meta"):
        network = AlphaFold(NetworkSettings(profile=profile, cycles=cycles))
    assert sum(weight.numel() for weight in network.parameters()) == pytest.approx(official, rel=0.01)


@pytest.mark.parametrize("overrides", [(), ("model.profile=medium", "model.cycles=2", "model.recycling=fixed")])
def test_every_parameter_gets_a_gradient(make_model, batch_of, overrides):
    model, cfg = make_model(*overrides, step=FINE_TUNING, shake=0.02)
    af2.run_batch(model, batch_of("1a7w_A", crop=24), cfg, training=True)["loss"].backward()
    assert [
        name for name, weight in model.named_parameters() if weight.grad is None or weight.grad.abs().max() < 1e-7
    ] == []


def test_it_can_memorise_a_real_chain(make_model, batch_of, dataset):
    batch, steps = batch_of(min(dataset.ids, key=lambda id_: len(dataset.chains[id_].sequence))), 400
    changes = (
        "optim.lr=0.006",
        "loss.clamp=unclamped",
        "schedule.fine_tuning=false",
        "model.msa.mask_rate=0",
        "model.msa.clusters=128",
    )
    model, cfg = make_model(*changes, f"train.max_steps={steps}", shake=0)
    optimizer = af2.build_optimizer(cfg, model)
    for _ in range(steps):
        optimizer.zero_grad()
        af2.run_batch(model, batch, cfg, training=True)["loss"].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
    atoms = af2.run_batch(model.eval(), batch, cfg, training=False)["pred_atom14"].detach()
    scores = score_arrays(
        *(values[0].numpy() for values in (atoms, batch["atom14_positions"], batch["atom14_mask"], batch["aatype"]))
    )
    assert scores["rmsd_ca"] < 1.0 and scores["lddt_ca"] > 0.85


def test_the_loss_ignores_a_rigid_motion_but_not_a_mirror(make_model, batch_of):
    (model, cfg), batch = make_model(step=FINE_TUNING), batch_of("1a7w_A")
    true = batch["atom14_positions"]
    plain, moved = (
        af2.run_batch(model, batch | {"atom14_positions": positions}, cfg, training=True)
        for positions in (true, torch.tensor(rigid_motion(true.numpy())) + 500)
    )
    for name in vars(Weights()):
        torch.testing.assert_close(moved[name], plain[name], atol=1e-4, rtol=1e-4, msg=name)

    # An untrained prediction is as far from the truth as from its mirror image, so a perfect one stands in.
    outputs, labels = model(batch, batch["sample_seed"], 1), (true, batch["atom14_mask"], batch["aatype"])
    groups = group_frames(*labels)[0]
    folded = replace(
        outputs.folded, atoms=true, groups=groups, backbones=groups[None, :, :, 0], torsions=torsions(*labels)[0][None]
    )
    same, mirrored = (
        loss_terms(
            model.network.heads,
            replace(outputs, folded=folded),
            batch | {"atom14_positions": positions},
            torch.ones(1),
            False,
        )
        for positions in (torch.tensor(rigid_motion(true.numpy())), -true)
    )
    for name in ("backbone_fape", "all_atom_fape", "torsion"):
        assert same[name] < 0.002 and mirrored[name] > 0.5, name


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("clusters", [7, 128])
def test_padding_and_batch_mates_change_nothing(make_model, batch_of, dataset, training, clusters):
    model, cfg = make_model(
        "model.cycles=2", "model.recycling=fixed", f"model.msa.clusters={clusters}", step=FINE_TUNING
    )
    short = [id_ for id_ in dataset.ids if len(dataset.chains[id_].sequence) < 100]
    ids = [min(short, key=dataset.msa_rows), max(short, key=dataset.msa_rows), "1a7w_A"]
    assert dataset.msa_rows(ids[0]) < 7 < dataset.msa_rows(ids[1])
    together = af2.run_batch(model.train(training), batch_of(*ids), cfg, training)
    for index, id_ in enumerate(ids):
        alone = af2.run_batch(model, batch_of(id_), cfg, training)
        length = alone["pred_atom14"].shape[1]
        torch.testing.assert_close(together["pred_atom14"][index, :length], alone["pred_atom14"][0], atol=2e-3, rtol=0)
        for name in vars(Weights()) if training else ():
            torch.testing.assert_close(together[name][index], alone[name][0], atol=1e-3, rtol=1e-3, msg=name)


def test_point_attention_follows_algorithm_22_and_ignores_a_global_motion():
    torch.manual_seed(0)
    ipa = InvariantPointAttention(PROFILES["tiny"]).requires_grad_(False)
    ipa.output = torch.nn.Identity()
    single, pair, frames = torch.randn(1, 6, 32), torch.randn(1, 6, 6, 16), from_quaternions(*torch.randn(2, 1, 6, 3))
    out = ipa(single, pair, ipa.bias(pair, None), frames)
    moved = from_quaternions(*torch.randn(2, 3)) @ frames
    torch.testing.assert_close(ipa(single, pair, ipa.bias(pair, None), moved), out, atol=1e-4, rtol=0)

    query, key, value = ipa.scalars(single[0]).view(6, 3, 4, 8).unbind(1)
    points = (
        torch.einsum("ixy,ihpy->ihpx", frames[0, :, :3, :3], ipa.points(single[0]).view(6, 4, 12, 3))
        + frames[0, :, None, None, :3, 3]
    )
    squares = (points[:, None, :, :4] - points[None, :, :, 4:8]).square().sum((-1, -2))
    logits = torch.einsum("ihc,jhc->ijh", query, key) / 8**0.5 + ipa.pair_bias(pair[0]) - squares * (2 / 36) ** 0.5 / 2
    expected = torch.einsum("ijh,jhc->ihc", (logits / 3**0.5).softmax(1), value)
    torch.testing.assert_close(out[0, :, :32], expected.flatten(1), atol=1e-5, rtol=0)


def test_masking_has_the_supplement_s_shares():
    # Every column holds tokens 0 and 1 equally, and the query's draws do not matter.
    msa = (torch.arange(200)[None, :, None] % 2).expand(1, 200, 400)
    features = msa_features(msa, msa * 0, msa >= 0, torch.tensor([7]), 0, MsaSettings(clusters=200))
    shown, true = features.clusters[..., :23].argmax(-1)[features.hidden], features.true_tokens[features.hidden]
    assert features.hidden.float().mean() == pytest.approx(0.15, abs=0.005)
    assert (shown == MASK).float().mean() == pytest.approx(0.7, abs=0.015)
    assert (shown == true).float().mean() == pytest.approx(0.1 + 0.1 / 2 + 0.1 / 20, abs=0.015)
    assert ((shown > 1) & (shown < 20)).float().mean() == pytest.approx(0.1 * 18 / 20, abs=0.015)
    assert torch.equal(features.clusters[..., :23].argmax(-1)[~features.hidden], features.true_tokens[~features.hidden])


def test_extra_rows_join_their_nearest_centre_and_each_cycle_draws_anew():
    msa = torch.tensor([[[0, 0, 0, 0], [1, 1, 1, 1], [1, 1, 1, 2]]])
    deletions = torch.tensor([[[0, 0, 0, 0], [0, 6, 0, 0], [0, 0, 0, 0]]])
    drawn = [
        msa_features(msa, deletions, msa >= 0, torch.tensor([0]), cycle, MsaSettings(clusters=2, mask_rate=0))
        for cycle in range(8)
    ]
    assert {tuple(features.true_tokens[0, :, 3].tolist()) for features in drawn} == {(0, 1), (0, 2)}
    for features in drawn:
        profile, mean_deletion = features.clusters[0, :, :, 25:48], features.clusters[0, :, :, 48]
        assert profile[:, 3, :3].tolist() == [[1, 0, 0], [0, 0.5, 0.5]]
        assert mean_deletion[1].tolist() == pytest.approx([0, 0.5, 0, 0])


def test_hashed_numbers_are_uniform_and_unrelated():
    numbers = torch.cat([uniform(torch.tensor([0, 1]), stream, 100, 100) for stream in (0, 1)]).numpy()
    assert np.histogram(numbers, 10, (0, 1))[0] == pytest.approx([4000] * 10, rel=0.05)
    others = [*numbers.reshape(4, -1), np.roll(numbers[0], 1, 0).ravel(), np.roll(numbers[0], 1, 1).ravel()]
    assert np.abs(np.corrcoef(others) - np.eye(6)).max() < 0.04


def test_the_schedule_is_table_6_at_any_budget():
    schedule = Schedule()
    factors = [schedule.lr_factor(step, 30_000) for step in (0, 332, 16_694, 16_695, 26_087, 26_088)]
    assert factors == pytest.approx([1 / 333, 1, 1, 0.95, 0.95, 0.475])
    assert [schedule.ramp(step, 30_000) for step in (26_088, 27_213, 28_338)] == [0, 0.5, 1]
    assert [schedule.is_fine_tuning(step, 10_000) for step in (8695, 8696)] == [False, True]
    assert Schedule(fine_tuning=False).lr_factor(29_999, 30_000) == 0.95


def test_the_six_clamp_policies():
    def weights(fine_tuning=False, **policy):
        return torch.stack(
            [Loss(**policy).clamp_weights(0, step, fine_tuning, torch.arange(8) + 8 * step) for step in range(400)]
        )

    batchwise = weights()
    assert batchwise.mean() == pytest.approx(0.9, abs=0.04) and (batchwise == batchwise[:, :1]).all()
    for probability in (0.9, 0.5):
        samplewise = weights(clamp="samplewise", clamp_probability=probability)
        assert samplewise.mean() == pytest.approx(probability, abs=0.02) and (samplewise != samplewise[:, :1]).any()
    assert weights(clamp="soft").unique().tolist() == pytest.approx([0.9])
    assert weights(clamp="unclamped").max() == 0
    assert (weights(clamp="until_fine_tuning").min(), weights(True, clamp="until_fine_tuning").max()) == (1, 0)


def test_recycling_is_sampled_or_fixed():
    assert np.bincount([Model(cycles=4).training_cycles(0, step) for step in range(800)]) == pytest.approx(
        [0] + [200] * 4, rel=0.2
    )
    assert {Model(cycles=4, recycling="fixed").training_cycles(0, step) for step in range(20)} == {4}


def test_the_terms_add_up_with_the_paper_s_weights_and_ramp(make_model, batch_of):
    model, cfg = make_model(step=27_213)
    values = af2.run_batch(model, batch_of("1a7w_A"), cfg, training=True)
    initial = {
        "backbone_fape": 0.5,
        "all_atom_fape": 0.5,
        "torsion": 0.5,
        "angle_norm": 0.01,
        "distogram": 0.3,
        "masked_msa": 2,
        "plddt": 0.01,
    }
    weights = initial | {"violation": 0.5 * 1, "resolved": 0.5 * 0.01, "aligned_error": 0.5 * 0.1}
    for name, weight in weights.items():
        assert values[f"weighted_{name}"].item() == pytest.approx(weight * values[name].item())
    total = sum(values[f"weighted_{name}"].item() for name in weights)
    assert values["loss"].item() == pytest.approx(total * values["pred_atom14"].shape[1] ** 0.5, rel=1e-5)
