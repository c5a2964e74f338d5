"""Each loss against the supplement's formula, worked out in plain NumPy."""

import math

import numpy as np
import pytest
import torch
from scipy.special import log_softmax

from foldlab.folding.af2.heads import Heads
from foldlab.folding.af2.profiles import PROFILES
from foldlab.folding.losses.fape import aligned_errors, mean_aligned_error, rename_equivalent_atoms, torsion_losses
from foldlab.folding.losses.violations import violation_loss
from foldlab.geometry.building import chain_frames, place_atoms
from foldlab.geometry.frames import from_quaternions
from foldlab.scoring.foldscore import foldscore
from foldlab.structure.residues import ATOM_EXISTS, CA, HALF_TURN_SWAP, to_tokens


def random(*shape, scale=1.0, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed)) * scale


def types(sequence):
    return torch.tensor(to_tokens(sequence)).long()[None]


@pytest.fixture
def heads():
    heads = Heads(PROFILES["tiny"])
    for index, weight in enumerate(heads.parameters()):
        weight.requires_grad_(False).copy_(random(*weight.shape, scale=0.3, seed=index))
    return heads


def cross_entropy(logits, classes, mask):
    return -np.take_along_axis(log_softmax(logits[0].numpy(), -1), classes[..., None], -1)[..., 0][mask].mean()


@pytest.mark.parametrize("weight", [1.0, 0.9, 0.0])
def test_fape(weight):
    frames, true_frames = (
        from_quaternions(random(1, 5, 3, seed=seed), random(1, 5, 3, scale=5, seed=seed + 2)) for seed in (0, 1)
    )
    points, true_points = random(2, 1, 7, 3, scale=5, seed=4)

    def seen(frames, points):
        return np.array(
            [[(np.linalg.inv(frame) @ [*point, 1])[:3] for point in points[0].numpy()] for frame in frames[0].numpy()]
        )

    errors = np.sqrt(np.square(seen(frames, points) - seen(true_frames, true_points)).sum(-1) + 1e-4)[:4, :6]
    assert errors.min() < 10 < errors.max()
    masks = torch.arange(5)[None] < 4, torch.arange(7)[None] < 6
    loss = mean_aligned_error(aligned_errors(frames, points, true_frames, true_points), *masks, torch.tensor([weight]))
    assert loss.item() == pytest.approx(
        (weight * errors.clip(max=10).mean() + (1 - weight) * errors.mean()) / 10, rel=1e-5
    )


def test_torsions_count_once_over_layers_and_forgive_half_turns_where_atoms_are_equivalent():
    true = torch.tensor([0.0, 1.0]).expand(1, 2, 7, 2)
    raw = 2 * true.repeat(3, 1, 1, 1, 1)
    raw[:, 0, :, 4] *= -1
    everywhere = torch.ones(1, 2, 7, dtype=torch.bool)
    error, length = torsion_losses(raw, true, everywhere, types("DL"), everywhere[..., 0])
    assert (error.item(), length.item()) == pytest.approx((4 / 14, 1))


def test_equivalent_atoms_take_the_model_s_names(batch_of):
    batch = batch_of("1a7w_A")
    true, mask, aatype = batch["atom14_positions"], batch["atom14_mask"], batch["aatype"]
    model = true.take_along_dim(torch.tensor(HALF_TURN_SWAP)[aatype][..., None], 2)
    assert not torch.equal(model, true)
    assert torch.equal(rename_equivalent_atoms(model, true, mask, aatype)[0], model)
    assert torch.equal(rename_equivalent_atoms(true, true, mask, aatype)[0], true)


def test_distogram_and_masked_msa(heads):
    pair, points, mask = random(1, 9, 9, 16), random(1, 9, 3, scale=8), np.arange(9) != 4
    bins = np.digitize(np.linalg.norm(points[0][:, None] - points[0], axis=-1), np.linspace(2.3125, 21.6875, 63))
    expected = cross_entropy(heads.distogram(pair + pair.transpose(1, 2)), bins, mask[:, None] & mask)
    assert heads.distogram_loss(pair, points, torch.tensor(mask)[None]).item() == pytest.approx(expected, rel=1e-5)
    msa, tokens, hidden = random(1, 4, 9, 32), np.arange(36).reshape(4, 9) % 22, np.arange(36).reshape(4, 9) % 5 == 0
    loss = heads.masked_msa_loss(msa, torch.tensor(tokens)[None], torch.tensor(hidden)[None])
    assert loss.item() == pytest.approx(cross_entropy(heads.masked_msa(msa), tokens, hidden), rel=1e-5)


def test_confidence_losses(heads, chain):
    true, single = torch.tensor(chain.positions)[None], random(1, len(chain), 32)
    model = true + random(1, len(chain), 1, 3)
    near, far = (np.linalg.norm(atoms[0, :, None, CA] - atoms[0, :, CA], axis=-1) for atoms in (true, model))
    neighbours = (near < 15) & (near > 0)
    lddt = np.mean(
        [((np.abs(near - far) < limit) & neighbours).sum(1) / neighbours.sum(1) for limit in (0.5, 1, 2, 4)], 0
    )
    assert lddt.mean() == pytest.approx(
        foldscore(model[0], chain.positions, chain.mask, chain.aatype)["lddt_ca"], abs=1e-5
    )
    everywhere = torch.ones(1, len(chain), dtype=torch.bool)
    expected = cross_entropy(heads.confidence(single), (lddt * 50 + 1e-9).astype(int), everywhere[0].numpy())
    assert heads.plddt_loss(single, model[:, :, CA], true[:, :, CA], everywhere).item() == pytest.approx(
        expected, rel=1e-3
    )

    pair, errors = random(1, 6, 6, 16), random(1, 6, 6, scale=20).abs()
    expected = cross_entropy(
        heads.aligned_error(pair), np.digitize(errors[0], np.arange(1, 64) / 2), np.ones((6, 6), bool)
    )
    assert heads.aligned_error_loss(pair, errors, everywhere[:, :6]).item() == pytest.approx(expected, rel=1e-5)

    heads.resolved.weight.zero_(), heads.resolved.bias.fill_(math.log(3))
    resolved = (torch.arange(14) < 3).expand(1, 2, 14)
    loss = heads.resolved_loss(single[:, :2], types("GA"), resolved, everywhere[:, :2])
    assert loss.item() == pytest.approx(-(6 * math.log(0.75) + 3 * math.log(0.25)) / 9)


def test_good_crystal_structures_have_no_violations(dataset, batch_of):
    sharp = [id_ for id_, chain in dataset.chains.items() if chain.resolution <= 1.5][:15]
    for batch in map(batch_of, sharp):
        assert (
            violation_loss(batch["atom14_positions"], batch["atom14_mask"], batch["aatype"], batch["residue_index"])
            < 0.005
        )


def test_a_stretched_bond_and_a_clash_cost_what_the_supplement_says():
    aatype, angles = types("GGG"), torch.tensor([0.0, -1.0]).expand(1, 3, 7, 2)
    atoms, mask = place_atoms(chain_frames(angles, aatype), angles, aatype)[0], torch.tensor(ATOM_EXISTS)[aatype]
    index = torch.arange(3)[None]
    assert violation_loss(atoms, mask, aatype, index).item() == 0
    stretched, bond = atoms.clone(), atoms[0, 2, 0] - atoms[0, 1, 2]
    stretched[0, 2] += bond / bond.norm()
    assert violation_loss(stretched, mask, aatype, index).item() == pytest.approx((1 - 12 * 0.014) / 2, abs=1e-4)
    assert violation_loss(stretched, mask, aatype, torch.tensor([[0, 1, 5]])).item() == 0
    atoms[0, 2, 3] = atoms[0, 0, 3] + torch.tensor([0, 0, 1.2])
    assert violation_loss(atoms, mask, aatype, index).item() == pytest.approx((1.52 + 1.52 - 1.5 - 1.2) / 12, abs=1e-4)
