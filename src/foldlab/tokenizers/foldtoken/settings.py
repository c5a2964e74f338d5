"""A profile: the network's shape, and how it is trained. The defaults are the paper's."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from foldlab.base.settings import Settings

PROFILES = Path(__file__).with_name("profiles")


class Architecture(Settings):
    width: int = Field(default=128, ge=4)
    edge_width: int = Field(default=128, ge=4)
    heads: int = Field(default=4, ge=1)
    points: int = Field(default=32, ge=1)
    """That a BlockGAT layer draws from each node and edge."""
    depth: int = Field(default=3, ge=2)
    """Linear maps in each of a layer's perceptrons."""
    radial_bases: int = Field(default=16, ge=2)
    neighbours: int = Field(default=30, ge=2, le=64)
    encoder_layers: int = Field(default=8, ge=1)
    decoder_layers: int = Field(default=8, ge=1)
    dropped_layers: int = Field(default=0, ge=0)
    """The decoder's last ones, which are trained but not kept. Every layer has the loss, so any can be last."""
    contact_bases: int = Field(default=0, ge=0)
    """Finer radial bases, for the four distances that tell most about a contact."""
    adapter_width: int = Field(default=1024, ge=1)
    adapter_depth: int = Field(default=6, ge=2)
    start: Literal["nothing", "anchors", "steps"] = "nothing"
    """What the decoder starts from. Networks that start from `steps` can be loaded, and not trained."""
    window_width: int = Field(default=128, ge=4)
    """Of the layers that read along the chain."""
    rounds: list[Literal["chain", "contacts"]] = Field(default=["chain", "contacts", "chain"], min_length=1)
    """From `anchors`, these take the place of `decoder_layers`: each sees neighbours along the chain, or in space."""
    round_neighbours: int = Field(default=14, ge=2, le=64)
    """In space, for those rounds."""
    search_penalty: float = Field(default=0, ge=0)
    """From `steps`, in Å², what the search pays for each unit of cosine by which a code falls short of the best."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.edge_width % self.heads:
            raise ValueError("edge_width must be a multiple of heads")
        if self.dropped_layers >= self.decoder_layers:
            raise ValueError("decoder_layers must exceed dropped_layers")
        return self


class Training(Settings):
    epochs: float = Field(default=60, gt=0)
    batch_size: int = Field(default=8, ge=1)
    micro_batch_size: int = Field(default=1, ge=1)
    min_crop: int = Field(default=5, ge=2)
    max_crop: int = Field(default=1024, ge=2, le=4096)
    held_out_share: float = Field(default=0.05, ge=0, lt=1)
    optimizer: Literal["adamw", "muon"] = "adamw"
    lr: float = Field(default=1e-3, gt=0)
    weight_decay: float = Field(default=0, ge=0)
    clip_norm: float = Field(default=1, ge=0)
    temperatures: list[tuple[float, float]] = Field(
        default=[(0.1, 1.0), (0.05, 0.05), (0.02, 0.01), (0, 0.001)], min_length=1
    )
    """Equation 13: the first temperature whose threshold the smoothed loss exceeds."""
    diversity_weight: float = Field(default=0.01, ge=0)
    compared_share: float = Field(default=0.5, ge=0, le=1)
    """From `anchors`, the share of crops that are compared with a relative, if they have one, to learn `search`."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.min_crop > self.max_crop:
            raise ValueError("min_crop must not exceed max_crop")
        if not all(0 < temperature <= 1 for _, temperature in self.temperatures):
            raise ValueError("a temperature must be above 0 and at most 1")
        return self


class Profile(Settings):
    model: Architecture = Architecture()
    training: Training = Training()
