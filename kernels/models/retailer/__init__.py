"""The retailer's kernels."""
