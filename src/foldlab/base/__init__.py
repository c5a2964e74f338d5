"""Plumbing that every package shares: errors, files, output folders, settings, progress and workers."""
