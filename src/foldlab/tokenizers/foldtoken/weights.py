"""A trained network as one file: its weights, with its shape."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.numpy
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from foldlab.base.errors import UserError, one_line
from foldlab.base.files import write_bytes
from foldlab.base.files.tensors import metadata
from foldlab.base.settings import validate
from foldlab.tokenizers.foldtoken.anchored.network import AnchoredNetwork
from foldlab.tokenizers.foldtoken.anchored.tokenizer import AnchoredTokenizer
from foldlab.tokenizers.foldtoken.composed.network import ComposedNetwork
from foldlab.tokenizers.foldtoken.composed.tokenizer import ComposedTokenizer
from foldlab.tokenizers.foldtoken.paper.network import PaperNetwork
from foldlab.tokenizers.foldtoken.paper.tokenizer import PaperTokenizer
from foldlab.tokenizers.foldtoken.settings import Architecture
from foldlab.tokenizers.foldtoken.tokenizer import FoldTokenizer

_BY_START: dict[str, tuple[type, type]] = {
    "nothing": (PaperNetwork, PaperTokenizer),
    "anchors": (AnchoredNetwork, AnchoredTokenizer),
    "steps": (ComposedNetwork, ComposedTokenizer),
}


def shipped_file(name: str) -> Path:
    """Token files name these weights, so they never change. Retrained ones get a new file beside them."""
    return Path(__file__).with_name(f"{name}.safetensors")


def frozen(size: Architecture, state: Mapping[str, Tensor]) -> FoldTokenizer[Any]:
    """A tokenizer on the CPU, with a copy of those weights in `state` that inference needs."""
    build_network, build_tokenizer = _BY_START[size.start]
    # Building draws initial weights, which should not move the caller's random state.
    with torch.random.fork_rng(devices=[]):
        network = build_network(size)
    network.load_state_dict({name: state[name] for name in network.state_dict()})
    return build_tokenizer(network.eval().requires_grad_(False))


def save_weights(tokenizer: FoldTokenizer[Any], path: Path) -> None:
    arrays = {name: value.numpy() for name, value in tokenizer.network.state_dict().items()}
    write_bytes(path, safetensors.numpy.save(arrays, {"architecture": tokenizer.network.size.model_dump_json()}))


def load_weights(path: Path) -> FoldTokenizer[Any]:
    try:
        content = path.read_bytes()
        state = safetensors.torch.load(content)
        return frozen(validate(Architecture, json.loads(metadata(content)["architecture"]), path), state)
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        raise UserError(f"{path} does not hold a FoldToken4 network: {one_line(error)[:300]}") from error
