"""The training objective of NanoFold's appendix A.2.5."""

import torch
from torch import Tensor

from foldlab.folding.af2.heads import Heads
from foldlab.folding.af2.network import Outputs
from foldlab.folding.batch import Batch
from foldlab.folding.losses.fape import aligned_errors, mean_aligned_error, rename_equivalent_atoms, torsion_losses
from foldlab.folding.losses.labels import labelled_atoms
from foldlab.folding.losses.violations import violation_loss
from foldlab.geometry.frames import origins
from foldlab.geometry.measuring import beta_carbons, group_frames, torsions
from foldlab.geometry.tables import drop_unused, lookup
from foldlab.structure.residues import ATOM_EXISTS, CA, UNKNOWN

MIN_RESOLUTION, MAX_RESOLUTION = 0.1, 3.0
"""The confidence heads learn only from structures in this range."""


def loss_terms(heads: Heads, outputs: Outputs, batch: Batch, clamped: Tensor, fine_tuning: bool) -> dict[str, Tensor]:
    """Each raw term as (B,). `clamped` (B,) weighs the clamped backbone FAPE against the unclamped."""
    folded, residues = outputs.folded, batch["residue_mask"]
    aatype = batch["aatype"].clamp(max=UNKNOWN)
    true, mask = rename_equivalent_atoms(folded.atoms, *labelled_atoms(batch, aatype), aatype)
    groups, group_mask = group_frames(true, mask, aatype)
    backbone, backbone_mask = groups[:, :, 0], group_mask[:, :, 0]
    trusted = (batch["resolution"] >= MIN_RESOLUTION) & (batch["resolution"] <= MAX_RESOLUTION)

    layer_errors = [aligned_errors(frames, origins(frames), backbone, origins(backbone)) for frames in folded.backbones]
    frame_mask, model_frames, true_frames = drop_unused(group_mask, folded.groups, groups)
    atom_mask, model_atoms, true_atoms = drop_unused(mask, folded.atoms, true)
    atom_errors = aligned_errors(model_frames, model_atoms, true_frames, true_atoms)
    torsion, angle_norm = torsion_losses(folded.torsions, *torsions(true, mask, aatype), aatype, residues)
    terms = {
        "backbone_fape": torch.stack(
            [mean_aligned_error(errors, backbone_mask, backbone_mask, clamped) for errors in layer_errors]
        ).mean(0),
        "all_atom_fape": mean_aligned_error(atom_errors, frame_mask, atom_mask),
        "torsion": torsion,
        "angle_norm": angle_norm,
        "distogram": heads.distogram_loss(outputs.pair, beta_carbons(true, aatype), beta_carbons(mask, aatype)),
        "masked_msa": heads.masked_msa_loss(outputs.msa, outputs.features.true_tokens, outputs.features.hidden),
        "plddt": trusted * heads.plddt_loss(folded.single, folded.atoms[:, :, CA], true[:, :, CA], mask[:, :, CA]),
    }
    if fine_tuning:
        exists = lookup(ATOM_EXISTS, aatype) & residues[..., None]
        terms["violation"] = violation_loss(folded.atoms, exists, aatype, batch["residue_index"])
        terms["resolved"] = trusted * heads.resolved_loss(folded.single, aatype, mask, residues)
        terms["aligned_error"] = trusted * heads.aligned_error_loss(outputs.pair, layer_errors[-1], backbone_mask)
    return terms
