"""The losses that any folding model can use. Each gives (B,), one value to an example."""
