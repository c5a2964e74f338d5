"""A trained network as one file: its weights and its frozen code table, with its shape."""

import json
from pathlib import Path

import safetensors.numpy
import safetensors.torch
import torch
from safetensors import SafetensorError

from foldlab.base.errors import UserError, one_line
from foldlab.base.files import write_bytes
from foldlab.base.files.tensors import metadata
from foldlab.base.settings import validate
from foldlab.tokenizers.foldtoken.network import FoldToken, build_network
from foldlab.tokenizers.foldtoken.settings import Architecture

SHIPPED = Path(__file__).with_name("foldtoken4-1.safetensors")
"""Token files name these weights, so they never change. Retrained ones get a new file beside them."""


@torch.no_grad()
def frozen(network: FoldToken) -> FoldToken:
    """A copy on the CPU for inference, with a table in place of the adapters."""
    copy, state = _empty(network.size), network.state_dict() | {"table": network.vectors()}
    copy.load_state_dict({name: state[name] for name in copy.state_dict()})
    return copy


def save_network(network: FoldToken, path: Path) -> None:
    arrays = {name: value.numpy() for name, value in network.state_dict().items()}
    write_bytes(path, safetensors.numpy.save(arrays, {"architecture": network.size.model_dump_json()}))


def load_network(path: Path) -> FoldToken:
    try:
        content = path.read_bytes()
        state = safetensors.torch.load(content)
        size = validate(Architecture, json.loads(metadata(content)["architecture"]), path)
        network = _empty(size)
        network.load_state_dict(state)
        return network
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        raise UserError(f"{path} does not hold a FoldToken4 network: {one_line(error)[:300]}") from error


def _empty(size: Architecture) -> FoldToken:
    # Building draws initial weights, which should not move the caller's random state.
    with torch.random.fork_rng(devices=[]):
        network = build_network(size, trainable=False)
    return network.eval().requires_grad_(False)
