"""The first MSA and pair representations, and what the last cycle adds to them."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.folding.af2.msa_features import CLUSTER_FEATURES
from foldlab.folding.af2.profiles import Profile
from foldlab.folding.layers import LayerNorm, Linear
from foldlab.structure.residues import UNKNOWN

MAX_OFFSET = 32
_TARGET_FEATURES = UNKNOWN + 2
_RECYCLE_BINS, _FIRST_BIN, _BIN_WIDTH = 15, 3.375, 1.25


class OneHotLinear(Linear):
    """A linear layer on a one-hot input, given as indices."""

    def forward(self, indices: Tensor) -> Tensor:
        return F.embedding(indices, (self.weight.T + self.bias).contiguous())


class InputEmbedder(nn.Module):
    """Algorithms 3 and 4."""

    def __init__(self, size: Profile) -> None:
        super().__init__()
        self.target_to_pair = Linear(_TARGET_FEATURES, size.pair, "lecun", "lecun")
        self.offset = OneHotLinear(2 * MAX_OFFSET + 1, size.pair)
        self.target_to_msa = Linear(_TARGET_FEATURES, size.msa)
        self.clusters = Linear(CLUSTER_FEATURES, size.msa)

    def forward(
        self, aatype: Tensor, segment_starts: Tensor, residue_index: Tensor, clusters: Tensor
    ) -> tuple[Tensor, Tensor]:
        """(B, L) each, and (B, N, L, 49), to the MSA and the pair."""
        one_hot = aatype[..., None] == torch.arange(UNKNOWN + 1, device=aatype.device)
        target = torch.cat([segment_starts[..., None] > 0, one_hot], -1).to(clusters.dtype)
        left, right = self.target_to_pair(target).chunk(2, -1)
        offsets = (residue_index[:, :, None] - residue_index[:, None]).clamp(-MAX_OFFSET, MAX_OFFSET) + MAX_OFFSET
        pair = left[:, :, None] + right[:, None] + self.offset(offsets).to(left.dtype)
        return self.clusters(clusters) + self.target_to_msa(target)[:, None], pair


@dataclass(frozen=True)
class Recycled:
    query_row: Tensor
    pair: Tensor
    beta_carbons: Tensor


class RecyclingEmbedder(nn.Module):
    """Algorithm 32."""

    def __init__(self, size: Profile) -> None:
        super().__init__()
        self.query_norm = LayerNorm(size.msa)
        self.pair_norm = LayerNorm(size.pair)
        self.distance = OneHotLinear(_RECYCLE_BINS, size.pair)

    def forward(self, msa: Tensor, pair: Tensor, last: Recycled | None) -> tuple[Tensor, Tensor]:
        if last is None:
            # All zeros, as one residue that broadcasts.
            zeros = msa[:, 0, :1], pair[:, :1, :1], msa[:, 0, :1, :3].float()
            last = Recycled(*map(torch.zeros_like, zeros))
        distances = (last.beta_carbons[:, :, None] - last.beta_carbons[:, None]).norm(dim=-1)
        bins = ((distances - _FIRST_BIN) / _BIN_WIDTH).round().long().clamp(0, _RECYCLE_BINS - 1)
        query_row = msa[:, :1] + self.query_norm(last.query_row)[:, None].to(msa.dtype)
        return torch.cat([query_row, msa[:, 1:]], 1), pair + (self.distance(bins) + self.pair_norm(last.pair)).to(
            pair.dtype
        )
