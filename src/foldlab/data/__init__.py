"""Sources to an eligible, stored data set."""
