"""Plumbing that knows nothing of models: validation, files, progress and the machine."""
