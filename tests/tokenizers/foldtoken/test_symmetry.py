"""What the paper promises and its release lacks, for each kind of network."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from foldlab.tokenizers.backbone import Backbone, Layout, backbone_rmsd
from foldlab.tokenizers.foldtoken.inputs import Inputs
from foldlab.tokenizers.foldtoken.packing import Packing
from foldlab.tokenizers.foldtoken.paper.network import IDEAL_RESIDUE
from foldlab.tokenizers.foldtoken.paper.quantizer import choose


def moved(backbone, seed):
    return replace(backbone, atoms=backbone.atoms @ Rotation.random(random_state=seed).as_matrix() + [900, -300, 50])


@pytest.mark.parametrize("seed", range(3))
def test_a_rigid_motion_changes_neither_descriptors_nor_tokens(either, backbones, dimer, seed):
    for backbone in (backbones[seed], dimer):
        torch.testing.assert_close(
            either.descriptors(moved(backbone, seed)), either.descriptors(backbone), atol=2e-4, rtol=1e-4
        )
        for size, search in [(32, False), (4096, False), (256, True)]:
            tokens = [either.encode(one, size, search).tokens for one in (backbone, moved(backbone, seed))]
            np.testing.assert_array_equal(*tokens)


def test_a_symmetric_complex_has_the_same_anchored_tokens_in_any_pose(anchored, backbones):
    piece = backbones[0].cropped(0, 30).atoms
    turns = Rotation.from_rotvec([[0, 0, angle] for angle in (0, 120, 240)], degrees=True).as_matrix()
    atoms = np.concatenate([(piece - piece.mean((0, 1)) + [15, 0, 0]) @ turn for turn in turns])
    trimer = Backbone(replace(Layout.of_unknown_chain("trimer", 90), segment_lengths=[30] * 3), atoms)
    np.testing.assert_array_equal(*(anchored.encode(one, 256).tokens for one in (trimer, moved(trimer, 0))))


@pytest.mark.parametrize("training", [False, True])
def test_batch_mates_change_neither_embeddings_nor_tokens(untrained, backbones, dimer, training):
    inputs = Inputs.of([backbones[0], backbones[1].cropped(0, 6), dimer, backbones[2]])
    packing, network = Packing.of(inputs.layouts), untrained.network
    together = network.train(training).encode(inputs.atoms, packing)[1].split(packing.lengths)
    network.eval()
    for found, backbone in [(together[1], backbones[1].cropped(0, 6)), (together[2], dimer)]:
        torch.testing.assert_close(found, untrained.descriptors(backbone), atol=1e-5, rtol=0)
        tokens = choose(found, network.table, torch.full((len(backbone),), 256)) - 224
        assert tokens.tolist() == untrained.encode(backbone, 256).tokens.tolist()


def test_the_encoder_tells_chains_apart_but_not_their_order(either, dimer):
    first, layout = dimer.layout.chain_lengths[0], dimer.layout
    embeddings = either.descriptors(dimer)
    joined = replace(dimer, layout=replace(layout, chain_names=["A"], chain_lengths=[len(dimer)]))
    assert (either.descriptors(joined) - embeddings).abs().max() > 0.002
    turned = replace(
        layout, chain_lengths=layout.chain_lengths[::-1], segment_lengths=[*layout.segment_lengths[1:], first]
    )
    swapped = either.descriptors(replace(dimer, layout=turned, atoms=np.roll(dimer.atoms, -first, 0)))
    torch.testing.assert_close(swapped.roll(first, 0), embeddings, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("search", [True, False])
def test_decoding_is_repeatable_whatever_the_seed(either, dimer, search):
    record, decoded = either.encode(dimer, 256, search), []
    for seed in (0, 1):
        torch.manual_seed(seed)
        decoded.append(either.decode(record).atoms)
    np.testing.assert_array_equal(*decoded)


def test_decoding_from_nothing_turns_with_its_start_and_ignores_batch_mates(untrained, backbones, dimer):
    network, generator = untrained.network, torch.Generator().manual_seed(0)
    layouts = [dimer.cropped(0, 40).layout, backbones[1].cropped(0, 9).layout]
    state, turn = (
        torch.randn(49, 32, generator=generator),
        torch.tensor(Rotation.random(random_state=0).as_matrix()).float(),
    )
    alone = network.decode(state[:40], Packing.of(layouts[:1]))[-1]
    assert alone.std() > 1
    turned = network.decode(state[:40], Packing.of(layouts[:1]), (IDEAL_RESIDUE @ turn + 5).expand(40, 4, 3))[-1]
    torch.testing.assert_close(turned, alone @ turn + 5, atol=5e-3, rtol=0)
    torch.testing.assert_close(network.decode(state, Packing.of(layouts))[-1][:40], alone, atol=1e-3, rtol=0)


@pytest.mark.parametrize("search", [True, False])
def test_decoding_from_steps_turns_with_the_placements(composed, dimer, search):
    here, there = (composed.decode(composed.encode(one, 1024, search)) for one in (dimer, moved(dimer, 0)))
    assert backbone_rmsd(here, there) < 0.01
    np.testing.assert_allclose(there.atoms, moved(here, 0).atoms, atol=0.05)
