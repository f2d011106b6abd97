"""Solve a problem given as plain arrays or SciPy sparse matrices."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastndp.errors import InputError
from fastndp.exact.iteration import Start, iterate
from fastndp.exact.options import Options
from fastndp.exact.process import BYTES_A_STATE, Tabular, in_pieces, sparse_rows
from fastndp.exact.solution import Solution
from fastndp.support.progress import working
from fastndp.support.schema import named_errors
from fastndp_kernels.engine.outcomes import SUM_TOLERANCE, sum_tolerance_of
from fastndp_kernels.exact import sweeps
from fastndp_kernels.exact.listing import SparseRows
from fastndp_kernels.lowlevel.arrays import Floats, Ints


def _numbers(name: str, given: Any) -> Floats:
    try:
        return np.asarray(given).astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: must be an array of real numbers ({error})") from None


def _is_by_action(transitions: Any, shape: tuple[int, ...]) -> bool:
    """Whether it is a list of one matrix an action. Nested lists are [state, action, next]."""
    from scipy.sparse import issparse

    if not isinstance(transitions, list | tuple):
        return False
    if any(map(issparse, transitions)):
        return True
    if len(shape) != 2 or not any(getattr(each, "ndim", 0) == 2 for each in transitions):
        return False
    if shape[0] == shape[1] > 1:
        raise InputError(
            "transitions: with as many states as actions, a list of dense matrices is ambiguous. "
            "Pass np.stack(matrices, axis=1) if each is an action's, or np.stack(matrices) if each "
            "is a state's"
        )
    return len(transitions) == shape[1]


def _matrix(transitions: Any, shape: tuple[int, ...]) -> Any:
    """A sparse row for each cost, in the order of the flattened costs."""
    from scipy.sparse import csr_array, issparse, vstack

    if _is_by_action(transitions, shape):
        shapes = {np.shape(each) for each in transitions}
        if shape[1:] != (len(transitions),) or shapes != {(shape[0], shape[0])}:
            raise InputError("transitions: must be a square matrix for each column of costs")
        stacked = vstack([csr_array(each) for each in transitions], format="csr")
        return stacked[np.arange(stacked.shape[0]).reshape(shape[::-1]).T.ravel()]
    given = transitions if issparse(transitions) else _numbers("transitions", transitions)
    rows = int(np.prod(shape))
    fits = given.ndim > 1 and given.shape[:-1] in (shape, (rows,))
    if not fits or (len(shape) == 2 and given.shape[-1] != shape[0]):
        raise InputError(
            f"transitions: needs a row of next-state probabilities for each of the costs, whose "
            f"shape is {shape}; its shape is {given.shape}"
        )
    return csr_array(given if given.ndim == 2 else given.reshape(rows, -1))


def _owners(states: ArrayLike | None, shape: tuple[int, ...], size: int) -> Ints:
    """The state of each row."""
    if len(shape) == 2:
        if states is not None:
            raise InputError("states: goes with 1-D costs only")
        return np.repeat(np.arange(size), shape[1])
    owners = np.arange(size) if states is None else np.asarray(states)
    if owners.shape != shape or owners.dtype.kind not in "iu":
        raise InputError(f"states: must give the state of each of the {shape[0]:,} rows")
    if owners.min() < 0 or owners.max() >= size:
        raise InputError(f"states: must run from 0 to {size - 1:,}")
    return owners.astype(np.int64, copy=False)


def _outcomes(matrix: Any, rows: Ints, shape: tuple[int, ...]) -> SparseRows:
    """Checked probabilities. `rows` and `shape` let an error name the user's row."""
    lengths = np.diff(matrix.indptr)
    if lengths.min() < 0 or matrix.indptr[-1] > min(len(matrix.data), len(matrix.indices)):
        raise InputError("transitions: the sparse matrix is damaged")
    outcomes = sparse_rows(matrix.indptr, matrix.indices, _numbers("transitions", matrix.data))
    sums = np.empty(outcomes.rows)
    in_pieces(sweeps.sum_rows, outcomes, matrix.shape[1], sums)
    errors = np.abs(sums - 1)
    worst = int(np.argmax(errors))
    weights = outcomes.weights[: outcomes.count]
    if not (errors[worst] <= SUM_TOLERANCE or errors[worst] <= sum_tolerance_of(weights.copy())):
        place = [int(index) for index in np.unravel_index(rows[worst], shape)]
        fault = f"sums to {sums[worst]:.12g}, not 1"
        if np.isnan(sums[worst]):
            fault = "holds NaN, a negative number or a column out of range"
        raise InputError(f"transitions: row {place} {fault}")
    if errors[worst] > 1e-14:
        outcomes.weights = weights / np.repeat(sums, lengths)
    return outcomes


def solve_arrays(
    costs: ArrayLike,
    transitions: Any,
    *,
    states: ArrayLike | None = None,
    start: int = 0,
    progress: bool | None = None,
    **settings: Any,
) -> Solution[Ints]:
    """Minimise the average cost or, given a `discount`, the discounted cost.

    Parameters
    ----------
    costs : array [state, action] or [row]
        An infinite cost forbids an action.
    transitions : array, sparse matrix or list of matrices
        [state, action, next], or the same with one row for each pair, or a list of one matrix an
        action. With costs by row, it is [row, next].
    states : array of int, optional
        With costs by row, each row's state.
    start : int
        The state whose value is the cost.
    progress, **settings
        As for `solve`, `discount` included.

    Returns
    -------
    Solution
        Its `policy` holds each state's action, or its row.

    Examples
    --------
    >>> moves = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]  # stay, or switch
    >>> fastndp.solve_arrays([[2, 5], [1, 5]], moves, discount=0.9).policy.tolist()
    [1, 0]
    """
    with named_errors():
        options = Options(**settings).resolved(episodic=False)
    table = _numbers("costs", costs)
    if table.ndim not in (1, 2) or table.size == 0:
        raise InputError(f"costs: must have shape (states, actions) or (rows,), not {table.shape}")
    if not (table > -np.inf).all():
        raise InputError("costs: must not hold NaN or minus infinity")
    matrix = _matrix(transitions, table.shape)
    size, flat = matrix.shape[1], table.ravel()
    if not isinstance(start, int | np.integer) or not 0 <= start < size:
        raise InputError(f"start: must be a state from 0 to {size - 1:,}, not {start!r}")
    options.require_room(size, size * BYTES_A_STATE + 40 * len(flat) + 12 * matrix.nnz)
    owners, rows = _owners(states, table.shape, size), np.flatnonzero(flat < np.inf)
    if len(rows) < len(flat):
        owners, flat, matrix = owners[rows], flat[rows], matrix[rows]
    counts = np.bincount(owners, minlength=size)
    if not counts.all():
        raise InputError(f"costs: state {np.argmin(counts)} has no action of finite cost")
    firsts = np.concatenate([[0], np.cumsum(counts)])
    candidates = sparse_rows(firsts, np.argsort(owners, kind="stable"), np.zeros(len(rows)))
    outcomes = _outcomes(matrix, rows, table.shape)
    process = Tabular(candidates, outcomes, np.array(flat), ends=False)
    with working(progress):
        answer = iterate(process, options, Start(np.array([start]), np.ones(1)))
    chosen = rows[process.chosen()[0]]
    policy = chosen % table.shape[1] if table.ndim == 2 else chosen
    return Solution.of(answer, process, options, policy, lambda: np.arange(size))
