"""Running other people's code apart from the labels."""
