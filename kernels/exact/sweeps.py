"""The two halves of a Bellman backup on listed rows. Each call does rows `first` to `last` - 1."""

import math

import numpy as np

from fastndp_kernels.exact.listing import SparseRows
from fastndp_kernels.lowlevel.arrays import Floats, Ints32
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.intrinsics import keep_rolled


@inline
def _term(outcomes: SparseRows, values: Floats, first: np.uint64, offset: int) -> float:
    item = first + np.uint64(offset)
    return outcomes.weights[item] * values[np.uint32(outcomes.numbers[item])]


@kernel
def expect(
    outcomes: SparseRows,
    costs: Floats,
    discount: float,
    values: Floats,
    out: Floats,
    first: int,
    last: int,
) -> None:
    for row in range(first, last):
        item, end = np.uint64(outcomes.firsts[row]), np.uint64(outcomes.firsts[row + 1])
        total = other = 0.0  # two sums, so that an addition need not wait for the last
        while item + np.uint64(4) <= end:
            keep_rolled()  # AVX-512 would gather, at half the speed
            total += _term(outcomes, values, item, 0) + _term(outcomes, values, item, 1)
            other += _term(outcomes, values, item, 2) + _term(outcomes, values, item, 3)
            item += np.uint64(4)
        for left in range(np.int64(end - item) & 3):
            total += _term(outcomes, values, item, left)
        out[row] = costs[row] + discount * (total + other)


@kernel
def minimise(
    candidates: SparseRows, post_values: Floats, out: Floats, choices: Ints32, first: int, last: int
) -> None:
    """A choice is a place in the state's list. Ties go to the first."""
    for row in range(first, last):
        begin, best, least = candidates.firsts[row], 0, math.inf
        for place in range(candidates.firsts[row + 1] - begin):
            item = np.uint64(begin + place)
            score = candidates.weights[item] + post_values[np.uint32(candidates.numbers[item])]
            best = place if score < least else best
            least = score if score < least else least
        out[row], choices[row] = least, best


@kernel
def sum_rows(outcomes: SparseRows, states: int, out: Floats, first: int, last: int) -> None:
    """NaN for a row with a negative probability, or with a next state that does not exist."""
    for row in range(first, last):
        total, valid = 0.0, True
        for item in range(outcomes.firsts[row], outcomes.firsts[row + 1]):
            weight, number = outcomes.weights[np.uint64(item)], outcomes.numbers[np.uint64(item)]
            total += weight
            valid &= (weight >= 0) & (number >= 0) & (number < states)
        out[row] = total if valid else math.nan


@kernel
def gather(picked: SparseRows, source: SparseRows, rows: Ints32, first: int, last: int) -> None:
    """Copy rows of `source` to the places that `picked.firsts` has ready for them."""
    for row in range(first, last):
        at, begin = picked.firsts[row], source.firsts[rows[row]]
        for item in range(picked.firsts[row + 1] - at):
            picked.numbers[np.uint64(at + item)] = source.numbers[np.uint64(begin + item)]
            picked.weights[np.uint64(at + item)] = source.weights[np.uint64(begin + item)]
