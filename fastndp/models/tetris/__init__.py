"""Tetris."""

MODEL, FEATURES = "Tetris", ()
PRESETS = {"tetris": {"model": {"name": "tetris"}}}
