"""Models made of users' own functions."""
