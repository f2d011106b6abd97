"""Steps charged at their expected cost, from the outcomes that a model lists."""

import numpy as np

from fastndp_kernels.engine.interfaces import Step
from fastndp_kernels.engine.menu import ModelError
from fastndp_kernels.engine.outcomes import ListOutcomes, Outcomes, list_outcomes
from fastndp_kernels.engine.streams import Stream, subkey
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Ints, add_scaled, dot, fill
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.simd import copy
from fastndp_kernels.lowlevel.structs import Struct, call

_CLOSE = 1e-9
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Expected(Struct):
    step: Step
    list_outcomes: ListOutcomes
    listed: Outcomes
    tally: Floats  # the step's
    before: Floats  # scratch, as long as the tally
    known: (
        Floats2  # a cache with 2^n rows: a post-decision state (NaN at first), its cost, its parts
    )


@inline
def _find(listed: Outcomes, state: Floats, ended: bool) -> int:
    """The first outcome that can give this; -1 if none can."""
    for index in range(listed.count):
        same = (listed.probabilities[index] > 0) & (listed.ended[index] == ended)
        for j in range(0 if ended else len(state)):
            same &= abs(listed.states[index, j] - state[j]) <= _CLOSE * (1 + abs(state[j]))
        if same:
            return index
    return -1


@kernel
def _learn(expected: Expected, post: Floats, state: Floats, ended: bool, row: Floats) -> None:
    listed, size = expected.listed, len(post)
    list_outcomes(expected.list_outcomes, post, listed)
    if _find(listed, state, ended) < 0:
        raise ModelError("step() reached a state that outcomes() does not list")
    copy(post, row)
    row[size] = dot(listed.probabilities[: listed.count], listed.costs)
    fill(row[size + 1 :], 0.0)
    for index in range(listed.count):
        add_scaled(row[size + 1 :], listed.probabilities[index], listed.parts[index])


@kernel
def step(expected: Expected, post: Floats, rng: Stream, state: Floats) -> tuple[float, bool]:
    tally, size, word = expected.tally, len(post), np.uint64(0)
    copy(tally, expected.before)
    ended = call(expected.step, post, rng, state)[1]
    for value in post:
        word = (word ^ np.float64(value).view(np.uint64) ^ (word >> np.uint64(32))) * _MULTIPLIER
    word = (word ^ (word >> np.uint64(32))) * _MULTIPLIER >> np.uint64(40)
    row, same = expected.known[word & np.uint64(len(expected.known) - 1)], True
    for j in range(size):
        same &= row[j] == post[j]
    if not same:
        _learn(expected, post, state, ended, row)
    for j in range(len(tally)):
        tally[j] = expected.before[j] + row[size + 1 + j]
    return row[size], ended


@kernel
def count_draws(
    expected: Expected, post: Floats, rng: Stream, state: Floats, draws: int, sums: Floats2
) -> bool:
    """Add each step's 1, cost and squared cost to its outcome's row of `sums`.

    False if `state` is left at one that is not listed.
    """
    key = rng.state
    list_outcomes(expected.list_outcomes, post, expected.listed)
    for draw in range(draws):
        rng.state = subkey(key, draw)
        cost, ended = call(expected.step, post, rng, state)
        index = _find(expected.listed, state, ended)
        if index < 0:
            return False
        sums[index, 0] += 1
        sums[index, 1] += cost
        sums[index, 2] += cost * cost
    return True


@kernel
def group_outcomes(listed: Outcomes, groups: Ints) -> None:
    """For each outcome, the first that leads to the same place."""
    for index in range(listed.count):
        first = _find(listed, listed.states[index], listed.ended[index] != 0)
        groups[index] = index if first < 0 else first
