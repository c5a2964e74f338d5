"""The sections of a recipe that `quick` owns."""

from pydantic import Field

from foldlab.base.settings import Settings
from foldlab.folding.sections import Sections


class Model(Settings):
    single: int = Field(default=96, ge=16, multiple_of=16)
    pair: int = Field(default=48, ge=2)
    head: int = Field(default=64, ge=2)
    triangle_width: int = Field(default=16, ge=2)
    single_blocks: int = Field(default=3, ge=0)
    pair_blocks: int = Field(default=6, ge=1)
    triangles: int = Field(default=3, ge=0)
    """Spread evenly over the pair blocks."""
    covariation: bool = True
    pair_window: int = Field(default=3, ge=1)
    dropout: float = Field(default=0.2, ge=0, lt=1)
    blanks: float = Field(default=0.12, ge=0, le=0.5)
    """The mean share of the columns that are hidden in training."""
    swaps: float = Field(default=0.5, ge=0, le=1)
    """The chance that another row of the alignment stands in for the query in training."""


class Optimizer(Settings):
    lr: float = Field(default=0.01, gt=0)
    weight_decay: float = Field(default=0.1, ge=0)
    grad_clip_norm: float = Field(default=1.0, ge=0)


class Descent(Settings):
    starts: int = Field(default=6, ge=1)
    steps: int = Field(default=250, ge=0)
    """Of one start, from coarse to fine. With 0, the chain is composed from the network's torsions alone."""
    likelihood: float = Field(default=0.04, ge=0)
    closeness: float = Field(default=1.0, ge=0)
    """The weights of a distance's log likelihood, and of its expected lDDT."""
    clash: float = Field(default=60, ge=0)


class Protocol(Sections):
    model: Model = Model()
    optim: Optimizer = Optimizer()
    descent: Descent = Descent()
