"""Tracks, the submission contract, runs and their evaluation."""
