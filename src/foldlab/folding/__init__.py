"""Folding models, losses and recipes. Algorithm numbers are those of the supplement to Jumper et al., 2021."""
