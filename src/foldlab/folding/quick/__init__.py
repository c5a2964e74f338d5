"""The recipe `quick`: a small network predicts torsions and distances, and a descent finds a chain that suits both."""
