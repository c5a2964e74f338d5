"""Structures to tokens and back: the tokenizers, token files, evaluation and search."""
