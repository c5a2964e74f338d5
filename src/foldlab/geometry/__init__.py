"""Differentiable frames, torsions and atom placement in torch, shared by all models."""
