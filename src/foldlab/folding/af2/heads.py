"""The auxiliary heads (sections 1.9.6 to 1.9.10) and their losses. Each loss is (B,), one value to an example."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.folding.af2.msa_features import TOKENS
from foldlab.folding.af2.profiles import Profile
from foldlab.folding.contacts import contact_probabilities
from foldlab.folding.layers import Linear
from foldlab.folding.losses.means import cross_entropy, masked_mean
from foldlab.geometry.measuring import distances
from foldlab.geometry.tables import lookup
from foldlab.structure.residues import ATOM_EXISTS, ATOM_NAMES, SLOTS

DISTANCE_BINS, MIN_DISTANCE, MAX_DISTANCE = 64, 2.0, 22.0
PLDDT_BINS = 50
ERROR_BINS, ERROR_BIN_WIDTH = 64, 0.5
_ATOM_TYPES = [*sorted({atom for atoms in ATOM_NAMES for atom in atoms}), "OXT"]
_ATOM_TYPE = np.array([[*map(_ATOM_TYPES.index, atoms)] + [0] * (SLOTS - len(atoms)) for atoms in ATOM_NAMES])


def _bin(values: Tensor, count: int) -> Tensor:
    """`values` are in bin widths; both end bins are open."""
    return values.long().clamp(0, count - 1)


class Heads(nn.Module):
    def __init__(self, size: Profile) -> None:
        super().__init__()
        width = size.plddt_width
        self.distogram = Linear(size.pair, DISTANCE_BINS, "zero")
        self.masked_msa = Linear(size.msa, TOKENS, "zero")
        self.confidence = nn.Sequential(
            nn.LayerNorm(size.single),
            Linear(size.single, width, "relu"),
            nn.ReLU(),
            Linear(width, width, "relu"),
            nn.ReLU(),
            Linear(width, PLDDT_BINS, "zero"),
        )
        self.resolved = Linear(size.single, len(_ATOM_TYPES), "zero")
        self.aligned_error = Linear(size.pair, ERROR_BINS, "zero")

    def plddt(self, single: Tensor) -> Tensor:
        """(B, L) from 0 to 100 (Algorithm 29)."""
        centres = (torch.arange(PLDDT_BINS, device=single.device) + 0.5) * (100 / PLDDT_BINS)
        return self.confidence(single).softmax(-1) @ centres

    def contacts(self, pair: Tensor) -> Tensor:
        """(B, L, L) the distogram's probability that two residues are in contact."""
        edges = torch.linspace(MIN_DISTANCE, MAX_DISTANCE, DISTANCE_BINS + 1, device=pair.device)
        return contact_probabilities(self.distogram, pair + pair.transpose(1, 2), edges)

    def distogram_loss(self, pair: Tensor, beta_carbons: Tensor, mask: Tensor) -> Tensor:
        """Equation 41, for true (B, L, 3) positions and their (B, L) mask."""
        scaled = (distances(beta_carbons) - MIN_DISTANCE) * (DISTANCE_BINS / (MAX_DISTANCE - MIN_DISTANCE))
        return cross_entropy(
            self.distogram(pair + pair.transpose(1, 2)), _bin(scaled, DISTANCE_BINS), mask[:, :, None] & mask[:, None]
        )

    def masked_msa_loss(self, msa: Tensor, true_tokens: Tensor, hidden: Tensor) -> Tensor:
        """Equation 42."""
        return cross_entropy(self.masked_msa(msa), true_tokens, hidden)

    def plddt_loss(self, single: Tensor, model_ca: Tensor, true_ca: Tensor, mask: Tensor) -> Tensor:
        """Algorithm 29, against each residue's own lDDT-CA."""
        true = distances(true_ca)
        near = (true < 15) & mask[:, None] & ~torch.eye(mask.shape[1], dtype=torch.bool, device=mask.device)
        errors = (distances(model_ca.detach()) - true).abs()
        met = torch.stack([((errors < limit) & near).sum(-1) for limit in (0.5, 1, 2, 4)]).sum(0)
        lddt = met / (4 * near.sum(-1).clamp(min=1))
        return cross_entropy(self.confidence(single), _bin(lddt * PLDDT_BINS, PLDDT_BINS), mask & near.any(-1))

    def resolved_loss(self, single: Tensor, aatype: Tensor, atom_mask: Tensor, residues: Tensor) -> Tensor:
        """Equation 43: which atoms the experiment resolved."""
        logits = self.resolved(single).gather(-1, lookup(_ATOM_TYPE, aatype))
        errors = F.binary_cross_entropy_with_logits(logits, atom_mask.to(logits.dtype), reduction="none")
        return masked_mean(errors, lookup(ATOM_EXISTS, aatype) & residues[..., None])

    def aligned_error_loss(self, pair: Tensor, errors: Tensor, mask: Tensor) -> Tensor:
        """Section 1.9.7, for (B, L, L) errors in Å of each CA in each backbone frame."""
        bins = _bin(errors.detach() / ERROR_BIN_WIDTH, ERROR_BINS)
        return cross_entropy(self.aligned_error(pair), bins, mask[:, :, None] & mask[:, None])
