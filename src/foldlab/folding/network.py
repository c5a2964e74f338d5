"""AlphaFold2 without templates (Algorithms 2 and 31)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from foldlab.folding.embedding import InputEmbedder, Recycled, RecyclingEmbedder
from foldlab.folding.evoformer import EvoformerBlock
from foldlab.folding.heads import Heads
from foldlab.folding.layers import Linear
from foldlab.folding.msa_features import EXTRA_FEATURES, MsaFeatures, MsaSettings, msa_features
from foldlab.folding.profiles import Profile
from foldlab.folding.structure_module import Folded, StructureModule
from foldlab.geometry.measuring import beta_carbons
from foldlab.structure.residues import UNKNOWN

Batch = dict[str, Any]


@dataclass(frozen=True)
class Outputs:
    """Of the last cycle, in float32."""

    features: MsaFeatures
    msa: Tensor
    pair: Tensor
    folded: Folded
    plddt: Tensor


class AlphaFold(nn.Module):
    def __init__(self, size: Profile, msa: MsaSettings, recycles: bool) -> None:
        super().__init__()
        self.msa_settings = msa
        self.embedder = InputEmbedder(size)
        # With one cycle it would only ever see zeros, and add a constant.
        self.recycler = RecyclingEmbedder(size) if recycles else None
        self.extra_embedder = Linear(EXTRA_FEATURES, size.extra)
        self.extra_blocks = nn.ModuleList(EvoformerBlock(size, extra=True) for _ in range(size.extra_blocks))
        self.blocks = nn.ModuleList(EvoformerBlock(size, extra=False) for _ in range(size.blocks))
        self.to_single = Linear(size.msa, size.single)
        self.structure_module = StructureModule(size)
        self.heads = Heads(size)

    def forward(self, batch: Batch, seeds: Tensor, cycles: int) -> Outputs:
        """Each cycle samples the alignment anew, from the examples' (B,) seeds. Only the last has a gradient."""
        aatype, recycled = batch["aatype"].clamp(max=UNKNOWN), None
        for cycle in range(cycles - 1):
            with torch.no_grad():
                last = self._cycle(batch, aatype, seeds, cycle, recycled)
                recycled = Recycled(last.msa[:, 0].clone(), last.pair, beta_carbons(last.folded.atoms, aatype))
                del last
        return self._cycle(batch, aatype, seeds, cycles - 1, recycled)

    def _cycle(self, batch: Batch, aatype: Tensor, seeds: Tensor, cycle: int, recycled: Recycled | None) -> Outputs:
        features = msa_features(batch["msa"], batch["deletions"], batch["msa_mask"], seeds, cycle, self.msa_settings)
        residues = _unless_full(batch["residue_mask"])
        msa, pair = self.embedder(aatype, batch["between_segment_residues"], batch["residue_index"], features.clusters)
        if self.recycler is not None:
            msa, pair = self.recycler(msa, pair, recycled)
        pair = _run(self.extra_blocks, self.extra_embedder(features.extra), pair, features.extra_rows, residues)[1]
        msa, pair = _run(self.blocks, msa, pair, features.cluster_rows, residues)
        folded = self.structure_module(self.to_single(msa[:, 0]), pair, aatype, residues)
        return Outputs(features, msa, pair, folded, self.heads.plddt(folded.single.detach()))


def _run(
    blocks: nn.ModuleList, msa: Tensor, pair: Tensor, rows: Tensor, residues: Tensor | None
) -> tuple[Tensor, Tensor]:
    row_mask = _unless_full(rows)
    for block in blocks:
        msa, pair = block(msa, pair, row_mask, residues)
    return msa, pair


def _unless_full(mask: Tensor) -> Tensor | None:
    """None where the mask hides nothing. A GPU keeps it, since looking would make the host wait."""
    return None if mask.is_cpu and mask.all() else mask
