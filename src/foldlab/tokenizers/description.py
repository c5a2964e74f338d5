"""What a structure is searched by."""

from typing import NamedTuple

import numpy as np

from foldlab.structure.residues import CA
from foldlab.tokenizers.backbone import Backbone


class Description(NamedTuple):
    name: str
    features: np.ndarray
    """(L,) letters, which are coarse and stable tokens; or (L, D) traits, which are float32 unit vectors."""
    alpha_carbons: np.ndarray

    @classmethod
    def of(cls, backbone: Backbone, features: np.ndarray) -> Description:
        return cls(backbone.layout.name, features, backbone.atoms[:, CA].copy())
