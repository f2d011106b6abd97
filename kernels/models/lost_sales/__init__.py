"""The kernels of lost sales."""
