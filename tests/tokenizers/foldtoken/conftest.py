from dataclasses import replace

import pytest
import torch

from foldlab.structure.reading import read_structure
from foldlab.structure.record import Structure
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.files.sources import Sources
from foldlab.tokenizers.foldtoken.network import build_network
from foldlab.tokenizers.foldtoken.settings import Architecture
from foldlab.tokenizers.foldtoken.tokenizer import FoldTokenizer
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
def untrained():
    """The paper's architecture, small, with no weight left at zero."""
    torch.manual_seed(0)
    network = build_network(
        Architecture(width=32, edge_width=16, points=4, encoder_layers=2, decoder_layers=3, adapter_width=16)
    )
    with torch.no_grad():
        for weight in network.parameters():
            weight += 0.05 * torch.randn_like(weight)
    return FoldTokenizer(frozen(network))


@pytest.fixture(params=["shipped", "untrained"])
def either(request):
    return request.getfixturevalue(request.param)
