"""Splitting: make a rare end common, by copying a path whenever its danger rises.

This is RESTART (Villén-Altamirano, 1991). A path's level is the number of
thresholds that its danger has passed. At level k, `copies[k]` paths stand for one, so each counts
for that much less. A copy is dropped when it falls below the level that it was made for. A path
that ends starts again, so the mean of an episode is a ratio: of all costs, to all ends.
"""

import numpy as np

from fastndp_kernels.engine.interfaces import Danger
from fastndp_kernels.engine.loop import START_DAY, Simulation, advance, begin_path
from fastndp_kernels.engine.menu import ModelError
from fastndp_kernels.engine.paths import next_path
from fastndp_kernels.engine.streams import subkey, uniform
from fastndp_kernels.lowlevel.arrays import (
    Floats,
    Floats2,
    Floats3,
    Ints,
    Ints2,
    add_scaled,
    fill,
    finite,
)
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.simd import copy
from fastndp_kernels.lowlevel.structs import Struct, call

COST, STEPS, ENDS, LATE_STEPS, LATE_ENDS, WORK, TALLY = range(7)  # late: in the second half
_MADE_FOR, _LEVEL, _WAITING = range(3)
_ROUNDING = -4  # a stream index that nothing else uses


class Climbs(Struct):
    """`sums` has a row for each row of `parameters`, and a column for each path."""

    parameters: Floats2
    thresholds: Floats  # ascending
    copies: Floats  # from 1 at level 0
    steps: int  # of a path and all its copies, after which it stops once they are done
    most_steps: int  # or stops at once
    sums: Floats3
    visits: Floats2  # [path, level]: steps made there. With no rows, none are noted
    dangers: Floats2  # [path, any]: the latest at the top level
    claimed: Ints


class Climber(Struct):
    """One thread's scratch: a stack of the paths that wait."""

    sim: Simulation
    danger: Danger
    states: Floats2
    stack: Ints2


@inline
def _push(climber: Climber, depth: int, made_for: int, level: int, count: int) -> int:
    copy(climber.sim.state, climber.states[depth])
    entry = climber.stack[depth]
    entry[_MADE_FOR], entry[_LEVEL], entry[_WAITING] = made_for, level, count
    return depth + (count > 0)


@inline
def _split(climber: Climber, copies: Floats, depth: int, before: int, level: int) -> int:
    """The copies for the highest level run first, so the stack has at most two entries a level."""
    sim = climber.sim
    sim.rng.state = subkey(subkey(sim.path_key, _ROUNDING), sim.day)
    for passed in range(before + 1, level + 1):
        wanted = (copies[passed] - copies[passed - 1]) / copies[before]
        depth = _push(climber, depth, passed, level, int(wanted + uniform(sim.rng)))
    return depth


@inline
def _step(sim: Simulation, sums: Floats, share: float, is_late: bool) -> None:
    sim.total_cost = 0.0
    fill(sim.dynamics.tally, 0.0)
    advance(sim, 1)
    sums[COST] += share * sim.total_cost
    add_scaled(sums[TALLY:], share, sim.dynamics.tally)
    sums[STEPS] += share
    sums[LATE_STEPS] += share * is_late
    if sim.ended:
        sums[ENDS] += share
        sums[LATE_ENDS] += share * is_late
        sim.rng.state, sim.ended = subkey(subkey(sim.path_key, START_DAY), sim.day), False
        call(sim.dynamics.start, sim.rng, sim.state)


@inline
def _level_of(thresholds: Floats, danger: float) -> int:
    if not finite(danger):
        raise ModelError("danger() gave NaN or infinity")
    level = 0
    for threshold in thresholds:
        level += danger >= threshold
    return level


@kernel
def _climb(climber: Climber, climbs: Climbs, sums: Floats, column: int) -> None:
    sim, top, notes = climber.sim, len(climbs.copies) - 1, column < len(climbs.visits)
    made_for = level = depth = 0
    is_late = False
    while sim.day < climbs.most_steps and not sim.halt[0]:
        if made_for == 0:
            is_late = 2 * sim.day >= climbs.steps
            if sim.day >= climbs.steps:
                break
        _step(sim, sums, 1 / climbs.copies[level], is_late)
        danger, before = call(climber.danger, sim.state), level
        level = _level_of(climbs.thresholds, danger)
        if notes:
            if before == top:
                place = int(climbs.visits[column, top]) % climbs.dangers.shape[1]
                climbs.dangers[column, place] = danger
            climbs.visits[column, before] += 1
        if level > before:
            depth = _push(climber, depth, made_for, level, 1)
            depth = _split(climber, climbs.copies, depth, before, level)
        if level > before or level < made_for:
            entry = climber.stack[np.uint64(depth - 1)]
            copy(climber.states[np.uint64(depth - 1)], sim.state)
            made_for, level = entry[_MADE_FOR], entry[_LEVEL]
            entry[_WAITING] -= 1
            depth -= entry[_WAITING] == 0
    sums[WORK] = sim.day


@kernel
def play(climber: Climber, climbs: Climbs) -> None:
    """Run paths until none is left. A result does not depend on the thread that made it."""
    sim, row, (rows, columns, _) = climber.sim, -1, climbs.sums.shape
    while True:
        row, column = next_path(sim, climbs.claimed, climbs.parameters, columns, row)
        if row >= rows:
            return
        begin_path(sim, column)
        _climb(climber, climbs, climbs.sums[row, column], column)
