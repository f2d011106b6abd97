"""A tree of sites that hold stock."""
