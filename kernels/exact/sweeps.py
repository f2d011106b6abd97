"""The two halves of a Bellman backup on listed rows. Each call does rows `first` to `last` - 1."""

import math

import numpy as np

from fastndp_kernels.arrays import Floats, Ints32
from fastndp_kernels.compiler import kernel
from fastndp_kernels.exact.listing import Lists


@kernel
def expect(
    outcomes: Lists,
    costs: Floats,
    discount: float,
    values: Floats,
    out: Floats,
    first: int,
    last: int,
) -> None:
    numbers, weights = outcomes.numbers, outcomes.weights
    for row in range(first, last):
        item, end = np.uint64(outcomes.firsts[row]), np.uint64(outcomes.firsts[row + 1])
        total = 0.0
        while item < end:
            total += weights[item] * values[np.uint32(numbers[item])]
            item += np.uint64(1)
        out[row] = costs[row] + discount * total


@kernel
def minimise(
    candidates: Lists, post_values: Floats, out: Floats, choices: Ints32, first: int, last: int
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
def sum_rows(outcomes: Lists, states: int, out: Floats, first: int, last: int) -> None:
    """NaN for a row with a negative probability, or with a next state that does not exist."""
    for row in range(first, last):
        total, valid = 0.0, True
        for item in range(outcomes.firsts[row], outcomes.firsts[row + 1]):
            weight, number = outcomes.weights[np.uint64(item)], outcomes.numbers[np.uint64(item)]
            total += weight
            valid &= (weight >= 0) & (number >= 0) & (number < states)
        out[row] = total if valid else math.nan
