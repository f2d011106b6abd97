"""The long-run average cost of a chain that may have several recurrent classes."""

from typing import Any

import numpy as np

from fastndp.exact.iteration import Start, iterate
from fastndp.exact.options import Options
from fastndp.exact.process import Tabular, sparse_rows
from fastndp_kernels.lowlevel.arrays import Floats


def _cost(matrix: Any, costs: Floats, ends: bool, options: Options, weights: Floats) -> float:
    size = np.arange(len(costs) + 1)
    outcomes = sparse_rows(matrix.indptr, matrix.indices, matrix.data)
    chain = Tabular(sparse_rows(size, size[:-1], np.zeros(len(costs))), outcomes, costs, ends)
    return iterate(chain, options, Start(size[:-1], weights / weights.sum())).cost


def average_cost(process: Tabular, options: Options, start: Start) -> float:
    """Each class's average, weighted by the chance of ending up in it. There are no choices."""
    from scipy.sparse.csgraph import connected_components

    matrix, costs = process.chosen_matrix()
    count, classes = connected_components(matrix, connection="strong")
    origins = np.repeat(classes, np.diff(matrix.indptr))
    is_open = np.bincount(origins[origins != classes[matrix.indices]], minlength=count) > 0
    if count - is_open.sum() == 1:
        return iterate(process, options, start).cost
    transient, sizes = is_open[classes], np.bincount(classes)
    averages = np.where(transient, 0.0, costs)  # right already for a state that absorbs
    members = np.split(np.argsort(classes, kind="stable"), np.cumsum(sizes)[:-1])
    for number in np.flatnonzero(~is_open & (sizes > 1)):
        states = members[number]
        inside = matrix[states][:, states]
        averages[states] = _cost(inside, costs[states], False, options, np.ones(len(states)))
    weights = np.bincount(start.numbers, start.weights, len(costs))
    result, undecided = float(weights @ averages), weights[transient]
    if undecided.any():  # an episode that ends on entering a class, and pays its average
        leaving = matrix[transient]
        onward = _cost(leaving[:, transient], leaving @ averages, True, options, undecided)
        result += float(undecided.sum()) * onward
    return result
