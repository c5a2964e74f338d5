"""Sampling, masking and clustering an alignment into the network's input (sections 1.2.7 to 1.2.9)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from foldlab.folding.settings import Section, bounded
from foldlab.structure.residues import GAP, MASK, UNKNOWN

TOKENS = MASK + 1
CLUSTER_FEATURES, EXTRA_FEATURES = 2 * TOKENS + 3, TOKENS + 2
_LOW_BITS = 0xFFFFFFFF


class MsaSettings(Section):
    clusters: int = bounded(128, ge=1)
    extra: int = bounded(64, ge=0)
    """The served rows fill the cluster centres first, and then the extra rows."""
    mask_rate: float = bounded(0.15, ge=0, le=1)


@dataclass(frozen=True)
class MsaFeatures:
    """For N cluster centres, the query first, and E extra rows."""

    clusters: Tensor
    """(B, N, L, 49)."""
    cluster_rows: Tensor
    """(B, N) bool."""
    extra: Tensor
    """(B, E, L, 25)."""
    extra_rows: Tensor
    """(B, E) bool."""
    true_tokens: Tensor
    """(B, N, L)."""
    hidden: Tensor
    """(B, N, L) true where the network must recover the token."""


def uniform(seeds: Tensor, stream: int, rows: int, columns: int) -> Tensor:
    """(B, rows, columns) numbers in [0, 1), each a hash of its example's seed, the stream, its row and its column.

    A generator would make an example's draws depend on its padding, its batch mates and the device.
    """

    def mix(x: Tensor) -> Tensor:
        for _ in range(2):
            x = (x ^ (x >> 16)) * 0x45D9F3B & _LOW_BITS
        return x ^ (x >> 16)

    per_row = mix(mix(mix(seeds & _LOW_BITS) + stream)[:, None] + torch.arange(rows, device=seeds.device))
    return (mix(per_row[..., None] ^ mix(torch.arange(columns, device=seeds.device) + 1)) >> 8) / (1 << 24)


def msa_features(
    msa: Tensor, deletions: Tensor, mask: Tensor, seeds: Tensor, cycle: int, settings: MsaSettings
) -> MsaFeatures:
    """One cycle's draw from (B, rows, L) tokens, deletion counts and mask, with a (B,) seed for each example."""
    depth, length = msa.shape[1:]
    rows = mask[:, :, 0]
    # The query goes first and padding last.
    place = (uniform(seeds, 4 * cycle, depth, 1)[..., 0] + 2 * ~rows) * (torch.arange(depth, device=msa.device) > 0)
    order = place.argsort(dim=1, stable=True)[..., None]
    msa, deletions, mask = (values.take_along_dim(order, 1) for values in (msa, deletions.float(), mask))
    centres, extra = slice(settings.clusters), slice(settings.clusters, settings.clusters + settings.extra)

    true_tokens, shape = msa[:, centres], (min(depth, settings.clusters), length)
    chance, pick = (uniform(seeds, 4 * cycle + stream, *shape) for stream in (1, 2))
    hidden = (chance < settings.mask_rate) & mask[:, centres]
    # A random row's token is a draw from the column's profile.
    from_profile = msa.take_along_dim((pick * rows.sum(1)[:, None, None]).long(), 1)
    tokens = torch.where(hidden, MASK, true_tokens)
    for share, replacement in ((0.3, true_tokens), (0.2, from_profile), (0.1, (pick * UNKNOWN).long())):
        tokens = torch.where(chance < share * settings.mask_rate, replacement, tokens)

    centre_features = _row_features(tokens, deletions[:, centres], mask[:, centres])
    extra_features = _row_features(msa[:, extra], deletions[:, extra], mask[:, extra])
    summary = _cluster_summary(
        centre_features, extra_features, deletions[:, centres], deletions[:, extra], mask[:, extra, 0]
    )
    return MsaFeatures(
        clusters=torch.cat([centre_features, summary], -1),
        cluster_rows=mask[:, centres, 0],
        extra=extra_features,
        extra_rows=mask[:, extra, 0],
        true_tokens=true_tokens,
        hidden=hidden,
    )


def _squash(deletions: Tensor) -> Tensor:
    return torch.atan(deletions / 3) * (2 / math.pi)


def _row_features(tokens: Tensor, deletions: Tensor, mask: Tensor) -> Tensor:
    features = deletions.new_zeros(*tokens.shape, EXTRA_FEATURES).scatter_(
        -1, tokens[..., None], mask[..., None].float()
    )
    features[..., TOKENS] = deletions > 0
    features[..., TOKENS + 1] = _squash(deletions)
    return features


def _cluster_summary(
    centres: Tensor, extra: Tensor, centre_deletions: Tensor, extra_deletions: Tensor, extra_rows: Tensor
) -> Tensor:
    """(B, N, L, 24): each cluster's profile and mean deletion. Extra rows join the centre that shares most residues."""
    if extra.shape[1] == 0:
        return torch.cat([centres[..., :TOKENS], centres[..., -1:]], -1)
    shared = extra[..., :GAP].flatten(2) @ centres[..., :GAP].flatten(2).mT
    members = (torch.zeros_like(shared).scatter_(2, shared.argmax(2, keepdim=True), 1) * extra_rows[..., None]).mT
    own, joined = (
        torch.cat([f[..., :TOKENS], d[..., None]], -1)
        for f, d in ((centres, centre_deletions), (extra, extra_deletions))
    )
    means = (own + (members @ joined.flatten(2)).view_as(own)) / (1 + members.sum(2)[..., None, None])
    means[..., TOKENS] = _squash(means[..., TOKENS])
    return means
