"""The sizes of the AlphaFold2 network (NanoFold, appendix A.2.3)."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Profile:
    msa: int
    single: int
    pair: int
    extra: int
    """Channels of the four representations."""
    blocks: int
    extra_blocks: int
    msa_heads: int
    msa_head_width: int
    pair_heads: int
    pair_head_width: int
    triangle_width: int
    outer_width: int
    transition_factor: int
    structure_layers: int
    ipa_heads: int
    ipa_head_width: int
    value_points: int
    angle_width: int
    plddt_width: int
    query_points: int = 4
    extra_head_width: int = 8
    msa_dropout: float = 0.0
    pair_dropout: float = 0.0
    structure_dropout: float = 0.0


# fmt: off
PROFILES = {
    "tiny": Profile(
        msa=32, single=32, pair=16, extra=24, blocks=1, extra_blocks=1,
        msa_heads=4, msa_head_width=8, pair_heads=2, pair_head_width=8,
        triangle_width=16, outer_width=8, transition_factor=2,
        structure_layers=2, ipa_heads=4, ipa_head_width=8, value_points=4, angle_width=16, plddt_width=32,
    ),
    "medium": Profile(
        msa=128, single=192, pair=64, extra=64, blocks=4, extra_blocks=2,
        msa_heads=8, msa_head_width=16, pair_heads=4, pair_head_width=16,
        triangle_width=64, outer_width=16, transition_factor=4,
        structure_layers=4, ipa_heads=8, ipa_head_width=16, value_points=8, angle_width=64, plddt_width=64,
    ),
    "full": Profile(
        msa=256, single=384, pair=128, extra=64, blocks=48, extra_blocks=4,
        msa_heads=8, msa_head_width=32, pair_heads=4, pair_head_width=32,
        triangle_width=128, outer_width=32, transition_factor=4,
        structure_layers=8, ipa_heads=12, ipa_head_width=16, value_points=8, angle_width=128, plddt_width=128,
        msa_dropout=0.15, pair_dropout=0.25, structure_dropout=0.1,
    ),
}
# fmt: on
