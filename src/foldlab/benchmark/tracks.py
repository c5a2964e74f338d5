"""Tracks: the constants under which runs compare."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from foldlab.base.errors import UserError
from foldlab.base.files.configs import find_yaml, read_yaml
from foldlab.base.settings import Settings, validate

DEFAULT_TRACK = "laptop"
_BUILT_IN = Path(__file__).with_name("track_files")


class Track(Settings):
    """A constant that is None is the entrant's choice."""

    name: str
    samples: int | None = Field(ge=1)
    batch_size: int = Field(default=8, ge=1)
    """Samples to an optimizer step."""
    seed: int | None = Field(default=0, ge=0)
    crop_size: int | None = Field(default=256, ge=1)
    msa_depth: int | None = Field(default=192, ge=1)
    max_parameters: int | None = Field(default=100_000_000, ge=1)
    rank_by: Literal["foldscore_auc", "foldscore"] = "foldscore_auc"


def load_track(name_or_file: str | Path) -> Track:
    path = find_yaml(name_or_file, _BUILT_IN, "track")
    track = validate(Track, {"name": path.stem} | read_yaml(path), path)
    is_taken = track.name.lower() in {file.stem for file in _BUILT_IN.iterdir()}
    if is_taken and path.parent != _BUILT_IN and track != load_track(track.name):
        raise UserError(f"{path} has the name of the built-in track {track.name}, and other constants. Rename it.")
    return track
