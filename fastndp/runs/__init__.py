"""Runs: making them, their results, and their folders."""
