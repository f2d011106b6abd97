"""The machine line's kernels."""
