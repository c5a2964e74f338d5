"""A protein-structure lab for people with little compute."""

__version__ = "0.1.0"
