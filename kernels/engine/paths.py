"""Many paths under many parameter vectors: shared out among threads, or all a step at a time."""

from fastndp_kernels.engine.loop import Advance, Simulation, advance, begin_path
from fastndp_kernels.engine.streams import subkey
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Floats3, Ints, Ints2, add_scaled, fill
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.intrinsics import claim
from fastndp_kernels.lowlevel.simd import copy
from fastndp_kernels.lowlevel.structs import Struct, call, present

_STAGGER = -3  # a stream index that neither a day nor the loop uses


_FEWEST_QUICK, _MOST_QUICK = 16, 10_000  # steps a call


class Paths(Struct):
    """Results have a row for each row of `parameters` and a column for each path."""

    parameters: Floats2
    costs: Floats2
    lengths: Ints2
    ended: Ints2
    tallies: Floats3
    blocks: Floats3  # [path, block]: its cost, then the first numbers of its last state
    claimed: Ints  # claimed[0] counts the paths that threads have begun
    first: int  # the first column's path
    warmup: int
    stagger: int  # warm-ups are longer by a random number below this
    steps: int
    block: int  # steps
    discount: float
    quick: Advance = None  # the same as `advance`, but with a fixed cost a call


class Lockstep(Struct):
    """Paths whose policy is outside the kernels, and decides for all of them at once."""

    states: Floats2
    actions: Floats2
    days: Ints
    columns: Ints
    action: Floats  # where the simulation's policy looks for its action


@inline
def _advance_quickly(sim: Simulation, paths: Paths, count: int) -> None:
    """In short calls, since fused code may read `halt` only once."""
    until = sim.day + count
    while sim.day < until and not (sim.ended or sim.halt[0]):
        call(paths.quick, sim, min(until - sim.day, _MOST_QUICK))


@kernel
def _go_on(sim: Simulation, paths: Paths, row: int, column: int, most: int) -> bool:
    """Make at most so many steps. Returns whether the path is complete."""
    warmup = paths.warmup + (subkey(sim.path_key, _STAGGER) % paths.stagger if paths.stagger else 0)
    end, tally = warmup + paths.steps, sim.dynamics.tally
    until = min(end, sim.day + most)
    while sim.day < until and not (sim.ended or sim.halt[0]):
        day, count, weight = sim.day - warmup, until - sim.day, 1.0
        watched = column < len(paths.blocks) and day < paths.block * paths.blocks.shape[1]
        if day < 0:
            count = min(count, -day)
        elif paths.discount < 1:
            count, weight = 1, paths.discount**day
        elif watched:
            count = min(count, paths.block - day % paths.block)
        sim.total_cost = 0.0
        fill(tally, 0.0)
        if present(paths.quick) and count >= _FEWEST_QUICK:
            _advance_quickly(sim, paths, count)
        else:
            advance(sim, count)
        if day < 0:
            continue
        paths.costs[row, column] += weight * sim.total_cost
        paths.lengths[row, column] = sim.day - warmup
        add_scaled(paths.tallies[row, column], weight, tally)
        if watched:
            block = paths.blocks[column, day // paths.block]
            block[0] += sim.total_cost
            copy(sim.state[: len(block) - 1], block[1:])
    paths.ended[row, column] = sim.ended
    return sim.ended or sim.day == end


@inline
def next_path(
    sim: Simulation, claimed: Ints, parameters: Floats2, columns: int, loaded: int
) -> tuple[int, int]:
    """Claim a path, and load its parameters. Its row is beyond the last if none is left."""
    if sim.halt[0] or columns == 0:
        return len(parameters), 0
    row, column = divmod(claim(claimed), columns)
    if loaded != row < len(parameters):
        copy(parameters[row], sim.policy.weights)
        if present(sim.policy.features.load):
            call(sim.policy.features.load, sim.policy.weights)
    return row, column


@kernel
def play(sim: Simulation, paths: Paths) -> None:
    """Run paths until none is left. A result does not depend on the thread that made it."""
    row, (rows, columns) = -1, paths.costs.shape
    while True:
        row, column = next_path(sim, paths.claimed, paths.parameters, columns, row)
        if row >= rows:
            return
        begin_path(sim, paths.first + column)
        _go_on(sim, paths, row, column, 2**62)


@kernel
def begin_together(sim: Simulation, paths: Paths, together: Lockstep) -> None:
    for at in range(len(together.columns)):
        begin_path(sim, paths.first + together.columns[at])
        copy(sim.state, together.states[at])


@kernel
def step_together(sim: Simulation, paths: Paths, together: Lockstep, count: int) -> int:
    """Step the first so many. Those that are not complete move to the front, and are counted."""
    going = 0
    for at in range(count):
        column = together.columns[at]
        sim.path_key = subkey(sim.key, paths.first + column)
        sim.day, sim.ended = together.days[at], False
        copy(together.states[at], sim.state)
        copy(together.actions[at], together.action)
        if not _go_on(sim, paths, 0, column, 1):
            copy(sim.state, together.states[going])
            together.columns[going], together.days[going] = column, sim.day
            going += 1
    return going
