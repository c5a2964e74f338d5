"""From an alignment to distributions of torsions and distances."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.folding.evoformer import RowAttention, TriangleMultiplication
from foldlab.folding.layers import LayerNorm, Linear, channels_last
from foldlab.folding.quick import alignment
from foldlab.folding.quick.distograms import BINS, MAP_SLOTS
from foldlab.folding.quick.mixtures import BACKBONE, SIDE_CHAIN, Mixture, output_width
from foldlab.folding.quick.settings import Model
from foldlab.structure.residues import UNKNOWN

MAX_OFFSET, COUPLINGS, HEAD_WIDTH = 32, 14, 8
_DILATIONS = (1, 2, 1, 4)


class Beliefs(NamedTuple):
    backbone: Mixture
    side_chain: Mixture
    distances: Tensor
    """(B, L, L, maps, BINS) logits."""

    def torsions(self, components: Tensor | None = None) -> Tensor:
        """(B, L, 7, 2) the means of the backbone's components, with every peptide bond trans."""
        backbone = self.backbone.means(components)
        omega = backbone.new_tensor([0, -1]).expand_as(backbone[:, :, :1])
        return torch.cat([omega, backbone, self.side_chain.means()], 2)

    def of_one(self, index: int, length: int) -> "Beliefs":
        """A batch of one chain without its padding, on the CPU."""
        own = slice(index, index + 1), slice(length)
        backbone, side_chain = (
            Mixture(*(part[own].cpu() for part in mixture)) for mixture in (self.backbone, self.side_chain)
        )
        return Beliefs(backbone, side_chain, self.distances[own][:, :, :length].cpu())


class Convolution(nn.Module):
    """A residual update of (B, rows, columns, C) from a window. Its weights are matrices, which Muon needs."""

    def __init__(self, channels: int, hidden: int, window: tuple[int, int], dilation: int) -> None:
        super().__init__()
        self.window, self.dilation = window, dilation
        self.norm = LayerNorm(channels)
        self.widen = Linear(window[0] * window[1] * channels, hidden, "relu")
        self.narrow = Linear(hidden, channels, "zero")

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        x = self.norm(x) if mask is None else self.norm(x) * mask[..., None]
        weight = self.widen.weight.unflatten(1, (*self.window, -1)).permute(0, 3, 1, 2)
        hidden = F.conv2d(x.permute(0, 3, 1, 2), weight, self.widen.bias, padding="same", dilation=self.dilation)
        return self.narrow(F.relu(hidden, inplace=True).permute(0, 2, 3, 1))


class Covariation(nn.Module):
    """The strength of each pair's coupling, and learned views of which letters go together."""

    def __init__(self, pair: int) -> None:
        super().__init__()
        self.views, self.output = Linear(UNKNOWN, COUPLINGS, bias=False), Linear(COUPLINGS + 2, pair, bias=False)

    def forward(self, summary: alignment.Summary, residues: Tensor) -> Tensor:
        whitened = alignment.whiten(summary)
        # A shallow alignment's couplings are noise, however large their z-scores.
        trust = (summary.depth.log() / 4)[:, None, None, None]
        views = self.views(whitened).permute(0, 3, 2, 1).contiguous()
        spread = views.square().sum((1, 2, 3), keepdim=True) / (COUPLINGS * residues.sum(1)[:, None, None, None])
        learned = channels_last(views @ (views * (4 * trust / (spread + 1e-6))).mT)
        scores = alignment.coupling_scores(whitened, summary.profile, residues) * trust
        return self.output(torch.cat([learned, scores], -1))


class QuickNetwork(nn.Module):
    def __init__(self, size: Model) -> None:
        super().__init__()
        single, pair, window = size.single, size.pair, (size.pair_window, size.pair_window)
        self.dropout = nn.Dropout(size.dropout)
        self.columns = Linear(alignment.COLUMN_FEATURES, single)
        self.single_blocks = nn.ModuleList(
            Convolution(single, single, (1, 5), _DILATIONS[index % 2]) for index in range(size.single_blocks)
        )
        self.to_pair = nn.Sequential(LayerNorm(single), Linear(single, 4 * pair))
        self.offsets = nn.Embedding(2 * MAX_OFFSET + 1, pair)
        self.far = Linear(1, pair, bias=False)
        self.covariation = Covariation(pair) if size.covariation else None
        self.pair_blocks = nn.ModuleList(
            Convolution(pair, pair, window, _DILATIONS[index % 4]) for index in range(size.pair_blocks)
        )
        self.triangles = nn.ModuleList(
            TriangleMultiplication(pair, pair // 2, outgoing=index % 2 == 0)
            for index in range(size.pair_blocks if size.triangles else 0)
        )
        self.attention = RowAttention(single, pair, single // HEAD_WIDTH // 2, HEAD_WIDTH)
        self.from_pair = Linear(pair, single, "zero")
        self.last_block = Convolution(single, 2 * single, (1, 3), 1)
        # Muon leaves matrices that start at zero to Adam, as it should only the heads.
        for weight in self.parameters():
            if weight.dim() == 2 and not weight.any():
                nn.init.normal_(weight, std=0.3 / weight.shape[1] ** 0.5)
        self.pair_norm, self.single_norm = LayerNorm(pair), LayerNorm(single)
        self.distances = Linear(pair, MAP_SLOTS.shape[1] * BINS, "zero")
        self.torsions = Linear(single, output_width(BACKBONE) + output_width(SIDE_CHAIN), "zero")
        nn.init.normal_(self.torsions.bias)

    def forward(self, batch: dict[str, Tensor]) -> Beliefs:
        present = batch["residue_mask"]
        residues = None if present.is_cpu and present.all() else present
        rows, pairs = (None, None) if residues is None else (residues[:, None], residues[:, None] & residues[..., None])
        summary = alignment.summarise(batch["msa"], batch["deletions"], batch["msa_mask"])
        single = self.columns(summary.columns)[:, None]
        for block in self.single_blocks:
            single = single + self.dropout(block(single, rows))
        pair = self._first_pair(self.dropout(single[:, 0]), batch["residue_index"])
        if self.covariation:
            pair = pair + self.covariation(summary, present)
        for index, block in enumerate(self.pair_blocks):
            pair = pair + block(pair, pairs)
            if self.triangles:
                pair = pair + self.triangles[index](pair, residues)
        pair = self.pair_norm(pair)
        means = (present / present.sum(1, keepdim=True))[:, None, None] @ pair
        single = single + self.attention(single, pair, residues) + self.from_pair(means.transpose(1, 2))
        single = single + self.dropout(self.last_block(single, rows))
        torsions = self.torsions(self.single_norm(single[:, 0])).tensor_split([output_width(BACKBONE)], -1)
        return Beliefs(Mixture.of(torsions[0]), Mixture.of(torsions[1]), self.distances(pair).unflatten(-1, (-1, BINS)))

    def _first_pair(self, single: Tensor, residue_index: Tensor) -> Tensor:
        row, column, left, right = self.to_pair(single).chunk(4, -1)
        offsets = residue_index[:, None] - residue_index[..., None]
        pair = self.offsets(offsets.clamp(-MAX_OFFSET, MAX_OFFSET) + MAX_OFFSET)
        pair = pair + self.far((offsets.abs() / MAX_OFFSET).clamp(1, 4).log()[..., None])
        return torch.addcmul(pair + row[:, :, None] + column[:, None], left[:, :, None], right[:, None])
