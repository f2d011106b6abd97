"""Many paths under many parameter vectors, shared out among threads."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from fastndp_kernels.engine.loop import Simulation, advance, begin_path
from fastndp_kernels.lowlevel.arrays import Floats2, Floats3, Ints, Ints2, fill
from fastndp_kernels.lowlevel.compiler import kernel
from fastndp_kernels.lowlevel.simd import copy
from fastndp_kernels.lowlevel.structs import Struct


class Paths(Struct):
    """Results have a row for each row of `parameters` and a column for each path."""

    parameters: Floats2
    costs: Floats2
    lengths: Ints2
    ended: Ints2
    tallies: Floats3
    claimed: Ints  # claimed[0] counts the trials that threads have begun
    warmup: int
    steps: int


@intrinsic
def _claim(typing: Any, counter: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", data, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(counter), build


@kernel
def play(sim: Simulation, trials: Paths) -> None:
    """Run trials until none is left. A result does not depend on the thread that made it."""
    paths = trials.costs.shape[1]
    while not sim.halt[0]:
        trial = _claim(trials.claimed)
        if trial >= trials.costs.size:
            return
        row, path = trial // paths, trial % paths
        copy(trials.parameters[row], sim.policy.weights)
        begin_path(sim, path)
        advance(sim, trials.warmup)
        sim.total_cost, first_day = 0.0, sim.day
        fill(sim.dynamics.tally, 0.0)
        advance(sim, trials.steps)
        trials.costs[row, path] = sim.total_cost
        trials.lengths[row, path] = sim.day - first_day
        trials.ended[row, path] = sim.ended
        copy(sim.dynamics.tally, trials.tallies[row, path])
