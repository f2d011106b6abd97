"""Steps charged at their expected cost, from the outcomes that a model lists."""

from fastndp_kernels.engine.cache import Cache, find
from fastndp_kernels.engine.interfaces import Step
from fastndp_kernels.engine.menu import ModelError
from fastndp_kernels.engine.outcomes import ListOutcomes, Outcomes, list_outcomes
from fastndp_kernels.engine.streams import Stream, subkey
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Ints, add_scaled, dot, fill
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.simd import copy
from fastndp_kernels.lowlevel.structs import Struct, call

_CLOSE = 1e-9


class Expected(Struct):
    step: Step
    list_outcomes: ListOutcomes
    listed: Outcomes
    tally: Floats  # the step's
    before: Floats  # scratch, as long as the tally
    known: Cache  # a post-decision state's cost, then its parts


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
    listed = expected.listed
    list_outcomes(expected.list_outcomes, post, listed)
    if _find(listed, state, ended) < 0:
        raise ModelError("step() reached a state that outcomes() does not list")
    row[1] = dot(listed.probabilities[: listed.count], listed.costs)
    fill(row[2:], 0.0)
    for index in range(listed.count):
        add_scaled(row[2:], listed.probabilities[index], listed.parts[index])


@kernel
def step(expected: Expected, post: Floats, rng: Stream, state: Floats) -> tuple[float, bool]:
    tally, (place, key) = expected.tally, find(expected.known, post)
    copy(tally, expected.before)
    ended, row = call(expected.step, post, rng, state)[1], expected.known.rows[place]
    if row[0] != key:
        _learn(expected, post, state, ended, row)
        row[0] = key
    for j in range(len(tally)):
        tally[j] = expected.before[j] + row[2 + j]
    return row[1], ended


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
