"""Contact probabilities from a distogram, which is a distribution over the distance of each pair of residues."""

from collections.abc import Callable

from torch import Tensor

from foldlab.folding.layers import by_rows

CONTACT_DISTANCE = 8.0
"""In Å between CB atoms, or glycine's CA, as in CASP."""


def contact_probabilities(to_logits: Callable[[Tensor], Tensor], pair: Tensor, edges: Tensor) -> Tensor:
    """Symmetric (B, L, L) with 1 on the diagonal, from (B, L, L, ...) values and the edges in Å of their bins."""
    shares = ((CONTACT_DISTANCE - edges[:-1]) / edges.diff()).clamp(0, 1)
    found = by_rows(lambda rows: to_logits(rows).softmax(-1) @ shares, pair)
    found.diagonal(dim1=1, dim2=2).fill_(1)
    return ((found + found.mT) / 2).clamp(max=1)
