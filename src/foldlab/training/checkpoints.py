"""What training leaves on disk: weights at chosen steps, and the one state that it continues from."""

import io
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import nn

from foldlab.base.errors import UserError, one_line
from foldlab.base.files import write_bytes

STATE, CHECKPOINTS = "state.pt", "checkpoints"


def weights_path(folder: Path, step: int) -> Path:
    return folder / CHECKPOINTS / f"step-{step:06d}.safetensors"


def save_weights(model: nn.Module, path: Path) -> None:
    # Copies, because safetensors refuses tensors that share memory, as tied weights do.
    tensors = {name: value.detach().to("cpu", copy=True).contiguous() for name, value in model.state_dict().items()}
    write_bytes(path, safetensors.torch.save(tensors))


def load_weights(model: nn.Module, path: Path) -> None:
    try:
        model.load_state_dict(safetensors.torch.load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise UserError(f"{path} does not hold this model's weights: {one_line(error)[:300]}") from error


def save_state(folder: Path, state: dict[str, Any]) -> None:
    # Through memory, so that a full disk is an OSError and not one of torch's own.
    content = io.BytesIO()
    torch.save(state, content)
    write_bytes(folder / STATE, content.getbuffer())


def load_state(folder: Path) -> dict[str, Any] | None:
    if not (folder / STATE).exists():
        return None
    try:
        return dict(torch.load(folder / STATE, map_location="cpu", weights_only=True))
    except Exception as error:  # The unpickler's errors have no common base.
        raise UserError(
            f"{folder / STATE} cannot be loaded ({type(error).__name__}). Pass --force to start again."
        ) from error
