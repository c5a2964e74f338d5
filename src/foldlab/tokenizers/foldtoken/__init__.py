"""FoldToken4 (Gao, Tan and Li, 2024). Equation numbers are that paper's.

A batch is packed, not padded: its N residues lie end to end, and each has K neighbours in its own structure. The codes
of all sizes lie end to end too, so a *code* is a row of one table and a *token* is its number within its size.
"""
