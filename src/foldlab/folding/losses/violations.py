"""The structural violation loss (section 1.9.11): peptide bonds, their angles, and clashes. It needs no labels."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from foldlab.folding.losses.means import masked_mean
from foldlab.geometry.building import ANGLE_AT_C, ANGLE_AT_N, PEPTIDE_BOND
from foldlab.geometry.tables import drop_unused, lookup
from foldlab.structure.residues import ATOM_NAMES, CA, NAMES, RADII, SLOTS, C, N

TOLERANCE_IN_SIGMAS = 12.0
CLASH_TOLERANCE = 1.5
# Means and standard deviations of Engh and Huber, by the type of the residue after the bond.
_BOND = np.array([(1.341, 0.016) if name == "PRO" else (PEPTIDE_BOND, 0.014) for name in NAMES], np.float32)
_ANGLE_SIGMAS = math.radians(2.0), math.radians(1.8)
_IS_CYSTEINE_SULFUR = np.array(
    [[atom == "SG" for atom in atoms] + [False] * (SLOTS - len(atoms)) for atoms in ATOM_NAMES]
)


def violation_loss(atoms: Tensor, mask: Tensor, aatype: Tensor, residue_index: Tensor) -> Tensor:
    """(B,) for (B, L, 14, 3) atoms in Å and their (B, L, 14) mask. Residues with consecutive indices are bonded."""
    return _peptide_violations(atoms, mask, aatype, residue_index) + _clashes(atoms, mask, aatype, residue_index)


def _peptide_violations(atoms: Tensor, mask: Tensor, aatype: Tensor, residue_index: Tensor) -> Tensor:
    """Equations 44 and 45."""
    bonds = torch.stack([atoms[:, :-1, CA], atoms[:, :-1, C], atoms[:, 1:, N], atoms[:, 1:, CA]]).diff(dim=0)
    lengths = (bonds.square().sum(-1) + 1e-6).sqrt()
    linked = (residue_index.diff() == 1) & mask[:, :-1, CA] & mask[:, :-1, C] & mask[:, 1:, N] & mask[:, 1:, CA]
    ideal, sigma = lookup(_BOND, aatype[:, 1:]).unbind(-1)
    bond_errors = F.relu((lengths[1] - ideal).abs() - TOLERANCE_IN_SIGMAS * sigma)
    cosines = -(bonds[:-1] * bonds[1:]).sum(-1) / (lengths[:-1] * lengths[1:])
    at_c, at_n = (
        F.relu((cosine - math.cos(angle)).abs() - TOLERANCE_IN_SIGMAS * spread * math.sin(angle))
        for cosine, angle, spread in zip(cosines, (ANGLE_AT_C, ANGLE_AT_N), _ANGLE_SIGMAS, strict=True)
    )
    return masked_mean(bond_errors + (at_c + at_n) / 2, linked)


def _clashes(atoms: Tensor, mask: Tensor, aatype: Tensor, residue_index: Tensor) -> Tensor:
    """Equation 46 between residues, each pair once, per atom. Peptide and disulfide bonds are not clashes."""
    per_atom = residue_index[..., None].expand_as(mask), torch.arange(SLOTS, device=mask.device).expand_as(mask)
    tables = lookup(_IS_CYSTEINE_SULFUR, aatype), lookup(RADII, aatype)
    mask, points, index, slot, sulfur, radii = drop_unused(mask, atoms, *per_atom, *tables)
    points = points - points[:, :1].detach()
    # A masked atom's radius is so negative that it overlaps nothing.
    radii = torch.where(mask, radii, -10.0)
    peptide = torch.where(slot == C, index + 1, -1)[:, :, None] == torch.where(slot == N, index, -2)[:, None]
    counted = (index[:, :, None] < index[:, None]) & ~peptide & ~(sulfur[:, :, None] & sulfur[:, None])
    overlaps = F.relu((radii - CLASH_TOLERANCE)[:, :, None] + radii[:, None] - torch.cdist(points, points))
    return (overlaps * counted).sum((1, 2)) / mask.sum(1).clamp(min=1)
