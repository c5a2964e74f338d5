"""Losses on frames, atoms and torsions. Each is (B,), one value to an example. Lengths are in Å."""

import numpy as np
import torch
from torch import Tensor

from foldlab.folding.losses.labels import chosen_atoms
from foldlab.folding.losses.means import masked_mean
from foldlab.geometry.frames import invert
from foldlab.geometry.measuring import TORSIONS, backbone_frames
from foldlab.geometry.tables import lookup, take_slots
from foldlab.structure.residues import CHI_COUNT, HALF_TURN_SWAP, SLOTS, O

CLAMP, SCALE = 10.0, 10.0
_EPSILON = 1e-4
_AMBIGUOUS = np.arange(SLOTS) != HALF_TURN_SWAP
_HALF_TURN_TORSION = _AMBIGUOUS.any(-1, keepdims=True) & (np.arange(TORSIONS) == 2 + CHI_COUNT[:, None])
_AMBIGUOUS_FIRST = np.argsort(~_AMBIGUOUS, axis=1, kind="stable")[:, :4]


def fape(predicted: Tensor, true: Tensor, mask: Tensor, clamp: bool = True, all_atoms: bool = False) -> Tensor:
    """(B,) the frame aligned point error of AlphaFold2 (Algorithm 28), in units of 10 Å.

    It is the mean distance of each CA from its true place, as seen from each residue's backbone frame. So it ignores a
    rigid motion, and tells a chain from its mirror image. Positions are (B, L, 14, 3) in Å, and `mask` (B, L, 14) marks
    the true atoms. With `clamp`, no error counts for more than 10 Å. With `all_atoms`, every atom is a point.
    """
    predicted, true = (torch.where(mask[..., None], atoms, 0) for atoms in (predicted, true))
    points, true_points, point_mask = (chosen_atoms(values, all_atoms) for values in (predicted, true, mask))
    errors = aligned_errors(backbone_frames(predicted), points, backbone_frames(true), true_points)
    return mean_aligned_error(errors, mask[..., :O].all(-1), point_mask, errors.new_full((len(mask),), clamp))


def aligned_errors(frames: Tensor, points: Tensor, true_frames: Tensor, true_points: Tensor) -> Tensor:
    """(B, F, P): how far each of (B, P, 3) points is from its true place, seen from each of (B, F, 4, 4) frames."""
    model, true = invert(frames)[..., :3, :], invert(true_frames)[..., :3, :]
    # Both changes of frame and their difference are one linear map, so a squared error is a quadratic form, and all
    # of them are one product. Its terms nearly cancel, which takes float64.
    maps = torch.cat([model[..., :3], -true[..., :3], model[..., 3:] - true[..., 3:]], -1).double()
    stacked = torch.cat([points, true_points, torch.ones_like(points[..., :1])], -1).double()
    squares = (maps.mT @ maps).flatten(2) @ (stacked[..., None] * stacked[..., None, :]).flatten(2).mT
    return (squares.to(points.dtype) + _EPSILON).sqrt()


def mean_aligned_error(errors: Tensor, frame_mask: Tensor, point_mask: Tensor, clamped: Tensor | None = None) -> Tensor:
    """Algorithm 28. `clamped` (B,) is the weight of the clamped loss against the unclamped one; by default 1."""
    limited = errors.clamp(max=CLAMP)
    mixed = limited if clamped is None else torch.lerp(errors, limited, clamped[:, None, None])
    per_frame = (mixed @ point_mask[..., None].to(mixed.dtype))[..., 0] / point_mask.sum(1, keepdim=True).clamp(min=1)
    return masked_mean(per_frame, frame_mask) / SCALE


def torsion_losses(raw: Tensor, true: Tensor, mask: Tensor, aatype: Tensor, residues: Tensor) -> tuple[Tensor, Tensor]:
    """Algorithm 27: the error of (layers, B, L, 7, 2) angles, and their distance from unit length, over all layers."""
    lengths = (raw.square().sum(-1) + 1e-12).sqrt()
    cosines = (raw * true).sum(-1) / lengths
    errors = 2 - 2 * torch.where(lookup(_HALF_TURN_TORSION, aatype), cosines.abs(), cosines)
    return masked_mean(errors.mean(0), mask), masked_mean((lengths - 1).abs().mean((0, 3)), residues)


@torch.no_grad()
def rename_equivalent_atoms(model: Tensor, true: Tensor, mask: Tensor, aatype: Tensor) -> tuple[Tensor, Tensor]:
    """Algorithm 26: the true atoms and their mask, under the naming that is closer to the model's."""
    swap, ambiguous, slots = (lookup(table, aatype) for table in (HALF_TURN_SWAP, _AMBIGUOUS, _AMBIGUOUS_FIRST))
    anchors = (mask & ~ambiguous).flatten(1)[..., None].to(true.dtype)
    swapped, swapped_mask = take_slots(true, swap), take_slots(mask, swap)

    def reach(named: Tensor, others: Tensor) -> Tensor:
        return torch.cdist(take_slots(named, slots).flatten(1, 2), others.flatten(1, 2))

    def misfit(named: Tensor, named_mask: Tensor) -> Tensor:
        errors = (reach(named, true).sub_(modelled).abs_() @ anchors).view_as(slots)
        return (errors * take_slots(named_mask & ambiguous, slots)).sum(-1)

    modelled = reach(model, model)
    better = (misfit(swapped, swapped_mask) < misfit(true, mask))[..., None]
    return torch.where(better[..., None], swapped, true), torch.where(better, swapped_mask, mask)
