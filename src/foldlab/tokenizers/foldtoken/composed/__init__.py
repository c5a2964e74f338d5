"""Inference for `foldtoken4-1` and the tokenizers trained like it, whose decoder starts from steps laid end to end.

Stored token files and tokenizers need it. Nothing here is trained, and attribute names are keys of stored weights.
"""
