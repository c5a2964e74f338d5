import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from foldlab.tokenizers.foldtoken.inputs import Inputs
from foldlab.tokenizers.foldtoken.packing import Packing
from foldlab.tokenizers.foldtoken.paper.losses import Reconstruction, moments, random_chain, superposed_error
from helpers import rigid_motion


def reconstruction_of(backbones, neighbours=30):
    inputs, generator = Inputs.of(backbones), np.random.default_rng(0)
    reference = torch.tensor(np.concatenate([random_chain(len(one), generator) for one in backbones])).float()
    return Reconstruction(inputs.atoms, reference, Packing.of(inputs.layouts), neighbours)


def scipy_error(model, truth):
    model, truth = (points.reshape(-1, 3) - points.mean((0, 1)) for points in (model, truth))
    return Rotation.align_vectors(model, truth)[1] ** 2 / len(model)


def test_the_five_terms_equal_one_superposition_at_a_time(backbones):
    losses = reconstruction_of([backbones[1].cropped(0, 5), backbones[0].cropped(0, 30)], neighbours=8)
    noisy = rigid_motion(np.random.default_rng(1).normal(losses.truth.numpy(), 1.0))
    model, truth, near = (
        noisy[5:].astype(float),
        losses.truth.numpy()[5:].astype(float),
        losses.neighbours[5:].numpy() - 5,
    )
    windows = [[j if 0 <= j < 30 else i for j in range(i - 3, i + 4)] for i in range(30)]
    groups = [range(30)], windows, [windows[i] + windows[j] for i in range(30) for j in near[i]], near
    expected = [np.mean([scipy_error(model[list(part)], truth[list(part)]) for part in group]) for group in groups]
    distances = [cdist(points.mean(1), points.mean(1)) for points in (model, truth)]
    expected.append(np.square(distances[0] - distances[1]).mean())
    np.testing.assert_allclose(losses.errors(torch.tensor(noisy))[:, 1], expected, rtol=2e-3)


def test_the_units_are_the_authors(backbones):
    """Equation 13's thresholds assume that a random chain scores about 0.9, and 0.5 Å of noise about 0.004."""
    losses, generator = reconstruction_of(backbones), np.random.default_rng(1)
    random = torch.tensor(np.concatenate([random_chain(len(one), generator) for one in backbones])).float()
    noisy = losses.truth + torch.tensor(generator.normal(0, 0.5 / 3**0.5, losses.truth.shape)).float()
    scores = losses([random, noisy, losses.truth]).sum(1).mean(1)
    assert scores.tolist() == pytest.approx([0.9, 0.004, 0], rel=0.3, abs=1e-5)
    assert 15 < losses.errors(random)[1].mean() < 20


def test_the_gradient_of_a_superposition_is_the_numerical_one():
    model, truth = torch.randn(2, 3, 4, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert torch.autograd.gradcheck(lambda x: superposed_error(moments(x, truth)), model.requires_grad_(), atol=1e-4)


DEGENERATE = {
    "as it is": lambda atoms: atoms,
    "one point": torch.zeros_like,
    "a line": lambda atoms: atoms * torch.tensor([1.0, 0, 0]),
    "a plane": lambda atoms: atoms * torch.tensor([1.0, 1, 0]),
    "mirrored": torch.neg,
}


@pytest.mark.parametrize("truth_form", DEGENERATE)
@pytest.mark.parametrize("model_form", DEGENERATE)
def test_gradients_stay_finite_on_degenerate_superpositions(backbones, model_form, truth_form):
    inputs = Inputs.of([backbones[0].cropped(0, 12), backbones[1].cropped(0, 2)])
    losses = Reconstruction(
        DEGENERATE[truth_form](inputs.atoms), 3 * inputs.atoms.flip(1), Packing.of(inputs.layouts), 30
    )
    model = DEGENERATE[model_form](inputs.atoms).clone().requires_grad_()
    errors = losses.errors(model)
    errors.sum().backward()
    assert errors.min() > -1e-6 and model.grad.abs().max() < 100
