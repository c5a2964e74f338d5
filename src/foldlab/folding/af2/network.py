"""AlphaFold2 without templates (Algorithms 2 and 31)."""

import shutil
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from typing import Literal

import torch
from torch import Tensor, nn

from foldlab.folding.af2.embedding import InputEmbedder, Recycled, RecyclingEmbedder
from foldlab.folding.af2.heads import Heads
from foldlab.folding.af2.msa_features import EXTRA_FEATURES, MsaFeatures, MsaSettings, msa_features
from foldlab.folding.af2.profiles import PROFILES
from foldlab.folding.af2.stack import Stack
from foldlab.folding.af2.structure_module import StructureModule, StructureOutputs
from foldlab.folding.batch import Batch
from foldlab.folding.layers import Linear, unless_full
from foldlab.folding.settings import Section, bounded
from foldlab.geometry.measuring import beta_carbons
from foldlab.structure.residues import UNKNOWN


@dataclass(frozen=True)
class Outputs:
    """Of the last cycle, in float32."""

    features: MsaFeatures
    msa: Tensor
    pair: Tensor
    folded: StructureOutputs
    plddt: Tensor
    contacts: Tensor | None = None


class NetworkSettings(Section):
    profile: Literal["tiny", "medium", "full"] = "tiny"
    cycles: int = bounded(1, ge=1, le=64)
    msa: MsaSettings = MsaSettings()
    bfloat16: bool | None = None
    """For the trunk; geometry and losses are always float32. By default on GPUs that have it."""
    compile: bool | None = None
    """Train with torch.compile. By default on a GPU, where Triton and a C compiler are installed."""

    def uses_bfloat16(self, device: torch.device) -> bool:
        if self.bfloat16 is None:
            return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
        return self.bfloat16

    def compiles(self, device: torch.device) -> bool:
        return device.type == "cuda" and _has_gpu_compiler() if self.compile is None else self.compile


@cache
def _has_gpu_compiler() -> bool:
    return bool(find_spec("triton") and shutil.which("cc")) and torch.cuda.get_device_capability()[0] >= 8


class AlphaFold(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.settings, size = settings, PROFILES[settings.profile]
        self.embedder = InputEmbedder(size)
        # With one cycle it would only ever see zeros, and add a constant.
        self.recycler = RecyclingEmbedder(size) if settings.cycles > 1 else None
        self.extra_embedder = Linear(EXTRA_FEATURES, size.extra)
        self.extra_stack, self.evoformer = Stack(size, extra=True), Stack(size, extra=False)
        self.to_single = Linear(size.msa, size.single)
        self.structure_module = StructureModule(size)
        self.heads = Heads(size)

    def forward(self, batch: Batch, seeds: Tensor, cycles: int, with_contacts: bool = False) -> Outputs:
        """Each cycle samples the alignment anew, from the examples' (B,) seeds. Only the last has a gradient."""
        batch, recycled = batch | {"aatype": batch["aatype"].clamp(max=UNKNOWN)}, None
        for cycle in range(cycles - 1):
            with torch.no_grad():
                last = self._cycle(batch, seeds, cycle, recycled)
                recycled = Recycled(last.msa[:, 0].clone(), last.pair, beta_carbons(last.folded.atoms, batch["aatype"]))
                del last
        outputs = self._cycle(batch, seeds, cycles - 1, recycled)
        return replace(outputs, contacts=self.heads.contacts(outputs.pair)) if with_contacts else outputs

    def _cycle(self, batch: Batch, seeds: Tensor, cycle: int, recycled: Recycled | None) -> Outputs:
        features = msa_features(batch["msa"], batch["deletions"], batch["msa_mask"], seeds, cycle, self.settings.msa)
        in_bfloat16 = self.settings.uses_bfloat16(seeds.device)
        with torch.autocast(seeds.device.type, torch.bfloat16) if in_bfloat16 else nullcontext():
            msa, pair = self._trunk(batch, features, recycled)
        msa, pair = msa.float(), pair.float()
        folded = self.structure_module(
            self.to_single(msa[:, 0]), pair, batch["aatype"], unless_full(batch["residue_mask"])
        )
        return Outputs(features, msa, pair, folded, self.heads.plddt(folded.single.detach()))

    def _trunk(self, batch: Batch, features: MsaFeatures, recycled: Recycled | None) -> tuple[Tensor, Tensor]:
        msa, pair = self.embedder(
            batch["aatype"], batch["between_segment_residues"], batch["residue_index"], features.clusters
        )
        residues, compiled = batch["residue_mask"], self.training and self.settings.compiles(pair.device)
        if self.recycler is not None:
            msa, pair = self.recycler(msa, pair, recycled)
        if features.extra.shape[1]:
            updated = self.extra_stack(
                self.extra_embedder(features.extra), pair, features.extra_rows, residues, compiled
            )[1]
            # A chain without extra rows skips their stack, in a batch as it would alone.
            has_rows = unless_full(features.extra_rows[:, 0])
            pair = updated if has_rows is None else torch.where(has_rows[:, None, None, None], updated, pair)
        return self.evoformer(msa, pair, features.cluster_rows, residues, compiled)
