"""The sections of a recipe that `quick` owns."""

from foldlab.folding.settings import Section, bounded


class Model(Section):
    single: int = bounded(96, ge=16, multiple_of=16)
    pair: int = bounded(48, ge=2)
    head: int = bounded(64, ge=2)
    triangle_width: int = bounded(16, ge=2)
    single_blocks: int = bounded(3, ge=0)
    pair_blocks: int = bounded(6, ge=1)
    triangles: int = bounded(3, ge=0)
    """Spread evenly over the pair blocks."""
    covariation: bool = True
    pair_window: int = bounded(3, ge=1)
    dropout: float = bounded(0.2, ge=0, lt=1)
    blanks: float = bounded(0.12, ge=0, le=0.5)
    """The mean share of the columns that are hidden in training."""
    swaps: float = bounded(0.5, ge=0, le=1)
    """The chance that another row of the alignment stands in for the query in training."""


class Optimizer(Section):
    lr: float = bounded(0.01, gt=0)
    weight_decay: float = bounded(0.1, ge=0)
    grad_clip_norm: float = bounded(1.0, ge=0)


class Descent(Section):
    starts: int = bounded(6, ge=1)
    steps: int = bounded(250, ge=0)
    """Of one start, from coarse to fine. With 0, the chain is composed from the network's torsions alone."""
    likelihood: float = bounded(0.04, ge=0)
    closeness: float = bounded(1.0, ge=0)
    """The weights of a distance's log likelihood, and of its expected lDDT."""
    clash: float = bounded(60, ge=0)


class Settings(Section):
    model: Model = Model()
    optim: Optimizer = Optimizer()
    descent: Descent = Descent()
