"""Each residue's torsions as mixtures of von Mises distributions: one for φ and ψ, and one for the χ angles."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

COMPONENTS = 6
BACKBONE, SIDE_CHAIN = slice(1, 3), slice(3, 7)
"""Among a residue's seven torsions."""


def output_width(angles: slice) -> int:
    return COMPONENTS * (1 + 2 * (angles.stop - angles.start))


class Mixture(NamedTuple):
    log_weights: Tensor
    """(..., K)."""
    vectors: Tensor
    """(..., K, A, 2): the sine and cosine of each angle's mean, times its concentration."""

    @classmethod
    def of(cls, outputs: Tensor) -> Self:
        roots = outputs[..., COMPONENTS:].unflatten(-1, (COMPONENTS, -1, 2))
        return cls(outputs[..., :COMPONENTS].log_softmax(-1), roots * (roots.square().sum(-1, keepdim=True) + 1).sqrt())

    def log_scales(self, mask: Tensor) -> Tensor:
        """(..., K): each component's weight over its normaliser, for the angles of a (..., A) mask."""
        concentrations = (self.vectors.square().sum(-1) + 1e-6).sqrt()
        normalisers = torch.special.i0e(concentrations).log() + concentrations
        return self.log_weights - (normalisers * mask[..., None, :]).sum(-1)

    def log_density(self, torsions: Tensor, mask: Tensor) -> Tensor:
        """Of (..., A, 2) sines and cosines, against the uniform density."""
        agreement = (self.vectors * (torsions * mask[..., None])[..., None, :, :]).sum((-1, -2))
        return (self.log_scales(mask) + agreement).logsumexp(-1)

    def means(self, components: Tensor | None = None) -> Tensor:
        """(..., A, 2) sines and cosines of one component for each residue, by default the heaviest."""
        chosen = self.log_weights.argmax(-1) if components is None else components
        return F.normalize(self.vectors.take_along_dim(chosen[..., None, None, None], -3)[..., 0, :, :], dim=-1)
