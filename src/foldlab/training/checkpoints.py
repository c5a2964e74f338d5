"""What training leaves on disk: weights at chosen steps, and the one state that it continues from."""

import io
import zipfile
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from foldlab.base.errors import UserError, one_line
from foldlab.base.files import write_bytes
from foldlab.base.files.tensors import read_arrays, write_arrays

STATE, CHECKPOINTS = "state.pt", "checkpoints"


def weights_path(folder: Path, step: int) -> Path:
    return folder / CHECKPOINTS / f"step-{step:06d}.safetensors"


def save_weights(model: nn.Module, path: Path) -> None:
    # Copies, because safetensors refuses tensors that share memory, as tied weights do.
    tensors = {name: value.detach().to("cpu", copy=True).contiguous() for name, value in model.state_dict().items()}
    write_arrays(path, tensors, safetensors.torch.save)


def load_weights(model: nn.Module, path: Path) -> None:
    tensors = read_arrays(path, safetensors.torch.load)
    try:
        model.load_state_dict(tensors)
    except RuntimeError as error:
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
        content = io.BytesIO((folder / STATE).read_bytes())
        # torch writes a checksum for each part, and never reads it.
        with zipfile.ZipFile(content) as parts:
            if damaged := parts.testzip():
                raise zipfile.BadZipFile(damaged)
        content.seek(0)
        return dict(torch.load(content, map_location="cpu", weights_only=True))
    except Exception as error:  # The unpickler's errors have no common base.
        raise UserError(
            f"{folder / STATE} is damaged ({type(error).__name__}). Restore it, or delete its folder to start again."
        ) from error
