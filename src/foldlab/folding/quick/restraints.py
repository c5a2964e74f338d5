"""The network's output: distributions of torsions and distances, which restrain the descent."""

from typing import NamedTuple

import torch
from torch import Tensor

from foldlab.folding.quick.mixtures import Mixture


class Restraints(NamedTuple):
    backbone: Mixture
    side_chain: Mixture
    distances: Tensor
    """(B, L, L, maps, BINS) logits."""

    def torsions(self, components: Tensor | None = None) -> Tensor:
        """(B, L, 7, 2) the means of the backbone's components, with every peptide bond trans."""
        backbone = self.backbone.means(components)
        omega = backbone.new_tensor([0, -1]).expand_as(backbone[:, :, :1])
        return torch.cat([omega, backbone, self.side_chain.means()], 2)

    def of_one(self, index: int, length: int) -> Restraints:
        """A batch of one chain without its padding, on the CPU."""
        own = slice(index, index + 1), slice(length)
        backbone, side_chain = (
            Mixture(*(part[own].cpu() for part in mixture)) for mixture in (self.backbone, self.side_chain)
        )
        return Restraints(backbone, side_chain, self.distances[own][:, :, :length].cpu())
