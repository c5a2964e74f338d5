"""The structures that a tokenizer is trained on, and the folder that its weights go to."""

import hashlib
from dataclasses import dataclass
from typing import Self

from foldlab.base.errors import UserError
from foldlab.base.files.configs import Config
from foldlab.base.output.formats import FolderFormat, Summary
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.files.sources import Sources

WEIGHTS_FILE = "weights.safetensors"
_TRAINING_FILES = "prepared.safetensors", "state.pt", "metrics.jsonl", "checkpoints/step-#.safetensors"


class TrainedTokenizer(Summary, total=False):
    tokenizer: str
    file: str
    weights: str
    residues: int
    seed: int
    failures: list[str]
    held_out_rmsd: dict[str, float]
    training_rmsd: dict[str, float]
    """Where nothing was held out. This and the keys below are foldtoken4's."""
    profile: Config
    samples: int
    training_seconds: float
    device: str


TOKENIZER = FolderFormat[TrainedTokenizer](
    "tokenizer",
    1,
    "tokenizer.json",
    (WEIGHTS_FILE, "sizes/#.safetensors", *(f"training/{name}" for name in _TRAINING_FILES)),
)


@dataclass(frozen=True)
class TrainingSet:
    training: list[Backbone]
    held_out: list[Backbone]
    failures: list[str]

    @classmethod
    def read(cls, sources: Sources, held_out_share: float, max_residues: int) -> Self:
        """A hash of its name holds a structure out, so the same ones are held out of every run."""
        found, residues = cls([], [], []), 0
        for backbone in sources.backbones(found.failures):
            draw = int.from_bytes(hashlib.sha256(backbone.layout.name.encode()).digest()[:4]) / 2**32
            (found.held_out if draw < held_out_share else found.training).append(backbone)
            if (residues := residues + len(backbone)) > max_residues:
                raise UserError(f"The sources hold more than {max_residues:,} residues, the limit. Give a sample.")
        return found
