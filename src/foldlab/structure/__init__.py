"""Residue tables, the structure record, reading and writing, pairing by sequence, and torch-free geometry."""
