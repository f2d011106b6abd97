"""The field's benchmarks, written as a user would write them. This imports no Numba.

Each module's `make` takes the model's keys, and returns a `fastndp.Model`.
"""

NAMES = ("dual-sourcing", "perishable", "criss-cross", "re-entrant", "max-call", "mountain-car")
