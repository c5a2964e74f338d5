"""Least squares from anchored tokens, against dense algebra and numerical derivatives."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from foldlab.tokenizers.foldtoken.anchored import solver
from foldlab.tokenizers.foldtoken.anchored.anchors import measure_anchors
from foldlab.tokenizers.foldtoken.anchored.codes import from_tokens
from foldlab.tokenizers.foldtoken.anchored.relaxation import relax
from foldlab.tokenizers.foldtoken.anchored.start import Start
from foldlab.tokenizers.foldtoken.anchored.tridiagonal import assemble, solve_chain
from foldlab.tokenizers.foldtoken.packing import Packing


@pytest.fixture(scope="module")
def asked(anchored, dimer):
    record = anchored.encode(dimer, 4096)
    evidence = solver.Evidence(*from_tokens(record.tokens, record.residue_sizes), dimer.layout.segment_lengths)
    return anchored.network.statistics(), evidence, record.scales


def test_a_block_tridiagonal_system_is_solved_and_inverted_as_a_dense_one():
    generator, own = np.random.default_rng(0), np.array([0, 1, 2, 4, 5])
    halves, sums, dense = generator.normal(size=(5, 6, 6)), generator.normal(size=(7, 3, 2)), np.zeros((21, 21))
    for frame, half in zip(own, halves, strict=True):
        dense[3 * frame : 3 * frame + 6, 3 * frame : 3 * frame + 6] += half @ half.T
    found, on, above = solve_chain(*assemble(halves @ halves.mT, own, 7), sums, True)
    inverse = np.linalg.inv(dense).reshape(7, 3, 7, 3)
    np.testing.assert_allclose(found.reshape(21, 2), np.linalg.solve(dense, sums.reshape(21, 2)), atol=1e-6)
    np.testing.assert_allclose(on, [inverse[at, :, at] for at in range(7)], atol=1e-6)
    np.testing.assert_allclose(above[:-1], [inverse[at, :, at + 1] for at in range(6)], atol=1e-6)


def test_the_solver_and_the_encoder_mean_the_same_point_by_an_anchor(asked, dimer):
    found, evidence = solver.solve(*asked), asked[1]
    directions = torch.eye(3).double()[evidence.axes]
    measured = measure_anchors(torch.from_numpy(found.atoms), directions, Packing.of([dimer.layout]))
    np.testing.assert_allclose(evidence.coordinates(found.frames), measured, atol=1e-9)


def test_the_gradient_is_the_numerical_one(asked, monkeypatch):
    """Gauss-Newton is exact where every term is met, and nothing damps it."""
    statistics, evidence, scales = asked
    frames, at, generator = solver.solve(*asked).frames, evidence.own_frames, np.random.default_rng(0)
    steps = frames[at, :, :3].mT @ (frames[at + 1] - frames[at] * [0, 0, 0, 1])
    own = solver.StepStatistics(*(np.concatenate([part[:2], part[evidence.steps]]) for part in statistics))
    own.means[2:], anchors = steps, evidence.coordinates(frames) / scales[evidence.axes]
    evidence = replace(evidence, steps=np.arange(len(at)) + 2, anchors=anchors)
    for name, value in {"_TURN_DAMPING": 1e-9, "_SHIFT_DAMPING": 1e-9, "NEWTON_ROUNDS": 12}.items():
        monkeypatch.setattr(solver, name, value)
    found = solver.solve(own, evidence, scales)
    d_atoms = generator.normal(size=found.atoms.shape)
    d_steps, d_anchors = found.gradients(d_atoms)

    def change(steps, anchors):
        moved = own._replace(means=own.means + np.pad(steps, ((2, 0), (0, 0))).reshape(-1, 3, 4))
        atoms = solver.solve(
            moved, replace(evidence, anchors=evidence.anchors + anchors / scales[evidence.axes]), scales
        ).atoms
        return ((atoms - found.atoms) * d_atoms).sum()

    assert change(1e-6 * d_steps, 0) == pytest.approx(1e-6 * np.square(d_steps).sum(), rel=1e-3)
    assert change(0 * d_steps, 1e-6 * d_anchors) == pytest.approx(1e-6 * np.square(d_anchors).sum(), rel=1e-3)


def test_the_response_to_forces_has_the_numerical_gradient(anchored, dimer):
    record = anchored.encode(dimer.cropped(64, 72), 256)
    evidence = solver.Evidence(*from_tokens(record.tokens, record.residue_sizes), record.layout.segment_lengths)
    start = Start.of(
        [(evidence, record.scales, solver.solve(anchored.network.statistics(), evidence, record.scales))], "cpu"
    )
    forces = torch.randn(8, 4, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True)
    assert (start.response(forces) * forces).sum() > 0 and torch.autograd.gradcheck(start.response, forces)


def test_a_wrong_anchor_is_outvoted(asked):
    statistics, evidence, scales = asked
    anchors = evidence.anchors.copy()
    anchors[30] -= np.sign(anchors[30])
    right, wrong = solver.solve(*asked), solver.solve(statistics, replace(evidence, anchors=anchors), scales)
    assert right.trusted[30] and not wrong.trusted[30] and np.abs(wrong.atoms - right.atoms).max() < 3


def lengths(atoms, first, second, gap=0):
    return np.linalg.norm(atoms[: len(atoms) - gap, first] - atoms[gap:, second], axis=-1)


def test_relaxation_spares_a_real_chain_and_mends_a_shaken_one(backbones):
    whole = next(one for one in backbones if len(one.layout.segments) == 1)
    assert np.abs(relax(whole.atoms, [len(whole)]) - whole.atoms).mean() < 0.02
    shaken = np.random.default_rng(0).normal(whole.atoms, 0.2)
    relaxed = relax(shaken, [len(whole)])
    assert np.square(relaxed - whole.atoms).mean() < np.square(shaken - whole.atoms).mean()
    # Engh and Huber's lengths.
    for bond, ideal in {(0, 1): 1.458, (1, 2): 1.525, (2, 3): 1.231, (2, 0, 1): 1.329}.items():
        np.testing.assert_allclose(lengths(relaxed, *bond), ideal, atol=0.04)


def test_relaxation_parts_chains_that_overlap(backbones):
    piece = backbones[0].atoms[10:14]
    relaxed = relax(np.concatenate([piece, piece + np.array([1.5, 1, 0.5])]), [4, 4]).reshape(2, -1, 3)
    assert np.linalg.norm(relaxed[0, :, None] - relaxed[1], axis=-1).min() > 2.3
