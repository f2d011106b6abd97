"""Plumbing that knows nothing of models: validation, files, progress and the machine."""

# For a process that has yet to load a BLAS: starting its threads takes time, and one is enough.
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1", "VECLIB_MAXIMUM_THREADS": "1"}
