"""The model as published: a learned codebook, and a decoder that starts from no structure."""
