"""The four fields that splits are balanced on (NanoFold, section 3.2)."""

from bisect import bisect_left

from foldlab.data.classifications import UNCLASSIFIED
from foldlab.data.example import ChainInfo

FIELDS = ("secondary_class", "domain_class", "length_bin", "resolution_bin")

_LENGTH_EDGES = (39, 63, 95, 127, 191, 256)
_LENGTH_BINS = ("len_001_039", "len_040_063", "len_064_095", "len_096_127", "len_128_191", "len_192_256", "len_257_up")
_RESOLUTION_EDGES = (1.5, 2.0, 2.5, 3.0)
_RESOLUTION_BINS = ("res_le_1p5", "res_1p5_2p0", "res_2p0_2p5", "res_2p5_3p0", "res_gt_3p0")


def stratum(chain: ChainInfo, domain_classes: dict[str, str]) -> tuple[str, str, str, str]:
    """Without coordinates the secondary class follows the domain class, as in the official split."""
    domain = domain_classes.get(chain.id, UNCLASSIFIED)
    return (
        chain.secondary_class or (UNCLASSIFIED if domain == "other" else domain),
        domain,
        _LENGTH_BINS[bisect_left(_LENGTH_EDGES, len(chain.sequence))],
        "res_unknown"
        if chain.resolution is None
        else _RESOLUTION_BINS[bisect_left(_RESOLUTION_EDGES, chain.resolution)],
    )
