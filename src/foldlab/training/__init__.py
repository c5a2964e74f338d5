"""The one training loop, with its sample order, checkpoints and devices."""
