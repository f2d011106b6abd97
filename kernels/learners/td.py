"""TD(λ) (Sutton, 1988)."""

from fastndp_kernels.engine.interfaces import FEATURE_PADDING, Transition
from fastndp_kernels.engine.schedule import Schedule, value_at
from fastndp_kernels.lowlevel.arrays import Floats
from fastndp_kernels.lowlevel.compiler import kernel
from fastndp_kernels.lowlevel.simd import decayed, load, splat, store, total
from fastndp_kernels.lowlevel.structs import Struct

LANES = FEATURE_PADDING


class Td(Struct):
    weights: Floats
    step: Schedule
    decay: float  # αλ
    cautious: bool  # never step so far that this transition's error changes sign
    trace: Floats
    count: int = 0


@kernel
def update(learner: Td, transition: Transition) -> None:
    weights, trace, phi = learner.weights, learner.trace, transition.phi
    decay = 0.0 if transition.first else learner.decay
    error = reach = splat(0.0, LANES)
    for i in range(0, len(weights), LANES):
        now = load(phi, i, LANES)
        change = transition.discount * load(transition.phi_next, i, LANES) - now
        eligible = decayed(load(trace, i, LANES), decay) + now
        store(trace, i, eligible)
        error += change * load(weights, i, LANES)
        reach += change * change + eligible * eligible
    step = value_at(learner.step, learner.count)
    if learner.cautious:
        step = min(step, 1 / total(reach))
    move = step * (transition.cost + total(error))
    learner.count += 1
    for i in range(0, len(weights), LANES):
        store(weights, i, load(weights, i, LANES) + move * load(trace, i, LANES))


@kernel
def catch_up(learner: Td, forget: bool) -> None:
    if forget:
        learner.count = 0
