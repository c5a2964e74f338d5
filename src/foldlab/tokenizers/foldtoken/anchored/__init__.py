"""The `compact` profile. A token is a step code, for local shape, and an anchor, for one coordinate near its CA.

Least squares turns the tokens into a backbone, and the network refines that.
"""
