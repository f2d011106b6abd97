"""A line of failure-prone machines."""
