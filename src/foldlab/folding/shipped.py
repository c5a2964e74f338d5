"""The model that `predict` uses by default. Its card is in docs/quick.md. Other weights get another name."""

from pathlib import Path

NAME = "quick-1"
WEIGHTS = Path(__file__).with_name("trained") / f"{NAME}.safetensors"
RECIPE = WEIGHTS.with_suffix(".yaml")
CAUTION = (
    f"{NAME} is a small research model, and most of its folds are wrong. "
    "Its confidence, pLDDT, is the lDDT-CA that it expects, from 0 to 100."
)
