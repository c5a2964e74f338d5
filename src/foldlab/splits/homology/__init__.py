"""Which sequences are related: the rule, the search for such pairs, and clustering."""
