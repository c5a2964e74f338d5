from dataclasses import replace

import pytest
import torch

from foldlab.structure.reading import read_structure
from foldlab.structure.record import Structure
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.files.sources import Sources
from foldlab.tokenizers.foldtoken.anchored.objective import AnchoredObjective
from foldlab.tokenizers.foldtoken.anchored.relatives import find_relatives
from foldlab.tokenizers.foldtoken.anchored.step_tree import fit_step_tree
from foldlab.tokenizers.foldtoken.paper.network import PaperNetwork
from foldlab.tokenizers.foldtoken.settings import Architecture
from foldlab.tokenizers.foldtoken.training import load_profile
from foldlab.tokenizers.foldtoken.weights import frozen
from foldlab.tokenizers.interface import load_tokenizer


@pytest.fixture(scope="session")
def backbones(sample):
    return list(Sources.find(sorted(sample.glob("*.pdb"))[::12]).backbones([]))


@pytest.fixture(scope="session")
def dimer(sample, chain):
    """Two chains in touch, the second with a gap."""
    other = read_structure(sample / "1b67_A.pdb").chains[0]
    mask, shift = other.mask.copy(), chain.positions[:, 1].mean(0) - other.positions[:, 1].mean(0) + [14, 5, 0]
    mask[30:34] = False
    return Backbone.of(
        Structure("dimer", (chain, replace(other, name="B", mask=mask, positions=other.positions + shift)))
    )


@pytest.fixture(scope="session")
def shipped():
    return load_tokenizer("foldtoken4")


@pytest.fixture(scope="session")
def composed():
    return load_tokenizer("foldtoken4-1")


def shaken(network, noise):
    """Heads start at zero, and hide what is before them until they have moved."""
    torch.manual_seed(0)
    for weight in network.parameters():
        weight.data += noise * torch.randn_like(weight)
    return network


@pytest.fixture(scope="session")
def untrained():
    """The paper's architecture, small."""
    torch.manual_seed(0)
    size = Architecture(width=32, edge_width=16, points=4, encoder_layers=2, decoder_layers=3, adapter_width=16)
    network = shaken(PaperNetwork(size, trainable=True), 0.05)
    return frozen(size, network.state_dict() | {"table": network.vectors()})


@pytest.fixture(scope="session")
def prepared(sample):
    """The step tree of other chains than `backbones`, and the relatives among the two histones."""
    others = list(Sources.find(sorted(sample.glob("*.pdb"))[1::6]).backbones([]))
    histones = list(Sources.find([sample / "1a7w_A.pdb", sample / "1b67_A.pdb"]).backbones([]))
    return fit_step_tree(others, 0) | {"relatives": find_relatives(histones).T}


@pytest.fixture(scope="session")
def compact_objective(prepared):
    def build(backbones, overrides=(), noise=0.002):
        torch.manual_seed(0)
        return shaken(AnchoredObjective(load_profile("compact", overrides), backbones, prepared), noise)

    return build


@pytest.fixture(scope="session")
def anchored(compact_objective):
    """The compact profile before training, which is little more than its solver."""
    network = compact_objective([]).network
    return frozen(network.size, network.state_dict())


@pytest.fixture(params=["shipped", "composed", "untrained"])
def either(request):
    return request.getfixturevalue(request.param)
