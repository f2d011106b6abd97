"""The kernels of Tetris."""
