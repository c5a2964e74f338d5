import copy

import pytest
import torch
from torch import nn

from foldlab.nn.muon import Muon, orthogonalise


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_orthogonalising_keeps_the_singular_vectors_and_levels_the_values(shape):
    matrices = (
        torch.randn(3, *shape, generator=torch.Generator().manual_seed(0)) * torch.tensor([1e-4, 1, 1e3])[:, None, None]
    )
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    middle = left.mT @ orthogonalise(matrices) @ right.mT
    values = middle.diagonal(dim1=1, dim2=2)
    assert 0.6 < values.min() <= values.max() < 1.25 and (middle - values.diag_embed()).abs().max() < 1e-3


def test_matrices_move_as_torch_s_muon_moves_them_and_the_rest_as_adam_does():
    torch.manual_seed(0)
    ours, inputs = nn.Linear(32, 24), torch.randn(3, 64, 32)
    start, theirs = copy.deepcopy(ours), copy.deepcopy(ours)
    optimizers = [
        Muon(ours.parameters(), 0.01, 0.1),
        torch.optim.Muon([theirs.weight], 0.01, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([theirs.bias], 0.01, (0.9, 0.98), weight_decay=0),
    ]
    for batch in inputs:
        (ours(batch).sin().sum() + theirs(batch).sin().sum()).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert (ours.weight - theirs.weight).norm() < 0.05 * (start.weight - theirs.weight).norm()
    torch.testing.assert_close(ours.bias, theirs.bias, atol=1e-4, rtol=0)
