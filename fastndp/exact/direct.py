"""Evaluate a policy by elimination, where that is cheap: on small or narrow chains."""

from typing import Any

import numpy as np

from fastndp.support.machine import one_blas_thread
from fastndp_kernels.exact.listing import SparseRows
from fastndp_kernels.lowlevel.arrays import Floats

_MOST_OPERATIONS = 1e9  # elimination cannot be interrupted
_MOST_ENTRIES = 5_000_000
# Just below 1, the system stays regular whatever the chain. A policy that never ends, or that has
# a dear closed class, gets huge values there, and the next improvement steers away from them.
_LARGEST_DISCOUNT = 1 - 1e-9


def _narrow_order(system: Any) -> np.ndarray | None:
    """An order of the states in which elimination fills in little, if one is found."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    links = (abs(system) + abs(system.T)).tocsr()
    order = reverse_cuthill_mckee(links, symmetric_mode=True)
    earliest = np.minimum.reduceat(np.argsort(order)[links.indices], links.indptr[:-1])
    fronts = np.cumsum(np.bincount(earliest, minlength=len(order)) - 1.0)
    cheap = np.sum(fronts**2) <= _MOST_OPERATIONS and fronts.sum() <= _MOST_ENTRIES
    return order if cheap else None


def correction(
    rows: SparseRows, discount: float, residual: Floats, relative: bool
) -> Floats | None:
    """(I - discount P)⁻¹ residual, up to a constant if `relative`. None if it would take long."""
    from scipy.sparse import csr_array, eye_array
    from scipy.sparse.linalg import splu

    if rows.count > _MOST_ENTRIES:
        return None
    items, shape = slice(rows.count), (rows.rows, rows.rows)
    matrix = csr_array((rows.weights[items], rows.numbers[items], rows.firsts), shape)
    lowered = min(discount, _LARGEST_DISCOUNT)
    system = eye_array(len(residual), format="csr") - lowered * matrix
    order = _narrow_order(system)
    if order is None:
        return None
    result = np.zeros_like(residual)
    with one_blas_thread():
        # The diagonal dominates, so no pivoting is needed and the order stands.
        factors = splu(system[order][:, order].tocsc(), "NATURAL", diag_pivot_thresh=0)
        for _ in range(1 + (lowered < discount)):  # a second pass makes up for the lowering
            rest = (residual - result + discount * (matrix @ result))[order]
            if relative:  # the constant would be huge, and drown the differences
                rest -= (1 - lowered) * factors.solve(rest)[0]
            result[order] += factors.solve(rest)
    return result
