"""Fast paths for float32 on a CPU. Each stands in for a plain PyTorch operation, and is tested against it."""
