"""Frames and torsions of given atoms.

Positions are (B, L, 14, 3) in Å, masks (B, L, 14) bool and `aatype` (B, L). Each residue has six rigid groups: the
backbone, ψ (its oxygen) and χ1-χ4. It has seven torsions: ω and φ before it, ψ, and χ1-χ4.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from foldlab.geometry.frames import from_axes
from foldlab.geometry.tables import lookup, take_slots
from foldlab.structure.record import MAX_PEPTIDE_BOND
from foldlab.structure.residues import CA, CB, CHI_ATOMS, CHI_EXISTS, LAST_CHI, NAMES, SLOTS, C, N, O

GROUPS, TORSIONS = 6, 7
ATOM_GROUP = np.where(LAST_CHI > 0, LAST_CHI + 1, np.arange(SLOTS) == O)
"""(21, 14): the rigid group of each atom."""
TURN_ATOMS = np.concatenate([np.tile([N, CA, C, O], (len(NAMES), 1, 1)), CHI_ATOMS], 1)
"""(21, 5, 4): the slots that define ψ and each χ."""
_TURN_EXISTS = np.c_[np.ones(len(NAMES), bool), CHI_EXISTS]


def backbone_frames(positions: Tensor) -> Tensor:
    """Each residue's rigid frame, as a (B, L, 4, 4) matrix from local to global coordinates.

    `positions` is (B, L, 14, 3) in Å. The origin is on CA, x points towards C, and N lies in the xy plane.
    """
    origin = positions[..., CA, :]
    return from_axes(origin, positions[..., C, :] - origin, positions[..., N, :] - origin)


def group_frames(positions: Tensor, mask: Tensor, aatype: Tensor) -> tuple[Tensor, Tensor]:
    """(B, L, 6, 4, 4) frames and their (B, L, 6) mask. A torsion's frame has x on its bond and its last atom at +y."""
    atoms, complete = _turn_atoms(positions, mask, aatype)
    _, start, origin, end = atoms.unbind(-2)
    frames = torch.cat([backbone_frames(positions)[:, :, None], from_axes(origin, origin - start, end - origin)], 2)
    return frames, torch.cat([mask[..., :O].all(-1, keepdim=True), complete], -1)


def torsions(positions: Tensor, mask: Tensor, aatype: Tensor) -> tuple[Tensor, Tensor]:
    """The (B, L, 7, 2) sines and cosines of ω, φ, ψ and χ1-χ4, and a (B, L, 7) mask of those that can be measured.

    `positions` is (B, L, 14, 3) in Å, `mask` (B, L, 14) and `aatype` (B, L). ω and φ are not measured across a break.
    """
    atoms, complete = _turn_atoms(positions, mask, aatype)
    link = torch.cat([positions.roll(1, 1)[..., CA:O, :], positions[..., :O, :]], 2)
    link_mask = torch.cat([F.pad(mask, (0, 0, 1, -1))[..., CA:O], mask[..., :O]], 2)
    bonded = (link[:, :, 1] - link[:, :, 2]).norm(dim=-1, keepdim=True) <= MAX_PEPTIDE_BOND
    angles = dihedrals(torch.cat([link.unfold(2, 4, 1).mT, atoms], 2))
    # ψ is measured on the oxygen, half a turn from the next nitrogen, so that a chain's last residue has one too.
    angles = torch.cat([angles[:, :, :2], -angles[:, :, 2:3], angles[:, :, 3:]], 2)
    return angles, torch.cat([link_mask.unfold(2, 4, 1).all(-1) & bonded, complete], 2)


def dihedrals(atoms: Tensor) -> Tensor:
    """(..., 2) sines and cosines for (..., 4, 3) atoms."""
    first, middle, last = atoms.diff(dim=-2).unbind(-2)
    before, after = torch.linalg.cross(first, middle), torch.linalg.cross(middle, last)
    return F.normalize(
        torch.stack([(first * after).sum(-1) * middle.norm(dim=-1), (before * after).sum(-1)], -1), dim=-1
    )


def distances(points: Tensor) -> Tensor:
    """(B, P, P) between (B, P, 3) points."""
    return torch.cdist(points, points, compute_mode="donot_use_mm_for_euclid_dist")


def beta_carbons(atoms: Tensor, aatype: Tensor) -> Tensor:
    """Of positions or a mask: CB, or CA where the residue type has none."""
    return take_slots(atoms, lookup(BETA_SLOT, aatype))[:, :, 0]


BETA_SLOT = np.array([[CA if name in ("GLY", "UNK") else CB] for name in NAMES])


def _turn_atoms(positions: Tensor, mask: Tensor, aatype: Tensor) -> tuple[Tensor, Tensor]:
    slots = lookup(TURN_ATOMS, aatype)
    return take_slots(positions, slots), take_slots(mask, slots).all(-1) & lookup(_TURN_EXISTS, aatype)
