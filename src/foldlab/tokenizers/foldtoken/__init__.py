"""FoldToken4 (Gao, Tan and Li, 2024). Equation numbers are that paper's.

`anchored`, `paper` and `composed` each hold one model, and `layers` what they share. A batch is packed, not padded: its
N residues lie end to end, and each has K neighbours in its own structure.
"""
