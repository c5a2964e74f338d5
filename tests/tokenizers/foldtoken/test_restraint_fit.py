import numpy as np
import pytest
import torch

from foldlab.tokenizers.foldtoken.composed.restraint_fit import least_squares_turns, rotate_at_ca
from foldlab.tokenizers.foldtoken.inputs import Inputs
from foldlab.tokenizers.foldtoken.layers.graph import Graph
from foldlab.tokenizers.foldtoken.packing import Packing


@pytest.fixture(scope="module")
def graph_and_atoms(dimer):
    """With a break."""
    inputs = Inputs.of([dimer.cropped(62, 74)])
    return Graph.of(inputs.atoms, Packing.of(inputs.layouts), 8), inputs.atoms.double()


def draws(graph):
    changes, weights, slack = torch.rand(
        3, *graph.mask.shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0)
    )
    return changes - 0.5, weights, slack[:, 0] / 5 + 0.01


def test_the_turns_are_those_of_dense_least_squares(graph_and_atoms):
    graph, atoms = graph_and_atoms

    def distances(turns):
        points = rotate_at_ca(atoms, turns.view(-1, 3), graph.packing)[:, 1]
        return ((points[graph.neighbours] - points[:, None]).square().sum(-1) + 1e-12).sqrt().flatten()

    changes, weights, slack = draws(graph)
    jacobian = torch.autograd.functional.jacobian(distances, torch.zeros(3 * len(atoms), dtype=torch.float64))
    weighted = jacobian.T * weights.flatten()
    expected = torch.linalg.solve(
        weighted @ jacobian + torch.diag(slack.repeat_interleave(3) ** -2), weighted @ changes.flatten()
    )
    torch.testing.assert_close(
        least_squares_turns(changes, weights, slack, atoms[:, 1], graph).flatten(), expected, atol=1e-5, rtol=0
    )


def test_turning_keeps_every_bond_and_each_segment_s_start(graph_and_atoms):
    graph, atoms = graph_and_atoms
    turned = rotate_at_ca(atoms, draws(graph)[0][:, :3], graph.packing)
    starts = graph.packing.segment_start.unique()
    assert len(starts) == 2 and (turned - atoms).abs().max() > 1
    torch.testing.assert_close(turned[starts, 1], atoms[starts, 1])
    for before, after in zip(*(values.split(graph.packing.segment_lengths) for values in (atoms, turned)), strict=True):
        np.testing.assert_allclose(
            *(values[:, :3].flatten(0, 1).diff(dim=0).norm(dim=-1) for values in (before, after)), atol=1e-9
        )
