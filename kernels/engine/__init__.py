"""The loop, its candidates and its random streams."""
