"""Seeds at each point of a grid of settings."""
