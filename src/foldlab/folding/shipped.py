"""The model that `predict` uses by default. Its card is in docs/quick.md. Other weights get another name."""

from pathlib import Path

WEIGHTS = Path(__file__).with_name("trained") / "quick-1.safetensors"
RECIPE = WEIGHTS.with_suffix(".yaml")
CAUTION = (
    f"{WEIGHTS.stem} is a small research model, and most of its folds are wrong. "
    "Its confidence, pLDDT, is the lDDT-CA that it expects, from 0 to 100."
)
