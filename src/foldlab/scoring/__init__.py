"""Two structures to numbers."""
