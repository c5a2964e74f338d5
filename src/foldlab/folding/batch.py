"""What a folding model is given."""

from typing import NotRequired, TypedDict

from torch import Tensor


class Batch(TypedDict):
    """B chains, padded to L residues and N alignment rows. Labels are left out in prediction."""

    chain_id: list[str]
    aatype: Tensor
    """(B, L) residue types: 0-19 for the standard ones, and 20 for any other."""
    residue_index: Tensor
    between_segment_residues: Tensor
    residue_mask: Tensor
    """(B, L) false in the padding."""
    msa: Tensor
    """(B, N, L) residue types, and 21 for a gap. Row 0 is the chain's own sequence."""
    deletions: Tensor
    msa_mask: Tensor
    template_aatype: Tensor
    """(B, 0, L): the benchmark allows no templates."""
    template_ca_coords: Tensor
    template_ca_mask: Tensor
    atom14_positions: NotRequired[Tensor]
    """(B, L, 14, 3) true positions in Å."""
    atom14_mask: NotRequired[Tensor]
    """(B, L, 14) true for the atoms that the experiment resolved."""
    ca_coords: NotRequired[Tensor]
    ca_mask: NotRequired[Tensor]
    resolution: NotRequired[Tensor]
    sample_seed: NotRequired[Tensor]
    """(B,) for an example's own random draws."""
