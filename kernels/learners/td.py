"""TD(λ) (Sutton, 1988)."""

from fastndp_kernels.arrays import Floats
from fastndp_kernels.compiler import kernel
from fastndp_kernels.interfaces import FEATURE_PADDING, Transition
from fastndp_kernels.schedule import Schedule, value_at
from fastndp_kernels.simd import decayed, load, splat, store, total
from fastndp_kernels.structs import Struct

LANES = FEATURE_PADDING


class Td(Struct):
    weights: Floats
    step: Schedule
    decay: float  # αλ
    trace: Floats
    count: int = 0


@kernel
def update(learner: Td, transition: Transition) -> None:
    weights, trace, phi = learner.weights, learner.trace, transition.phi
    decay = 0.0 if transition.first else learner.decay
    change = splat(0.0, LANES)
    for i in range(0, len(weights), LANES):
        ahead = transition.discount * load(transition.phi_next, i, LANES)
        change += (ahead - load(phi, i, LANES)) * load(weights, i, LANES)
    move = value_at(learner.step, learner.count) * (transition.cost + total(change))
    learner.count += 1
    for i in range(0, len(weights), LANES):
        eligible = decayed(load(trace, i, LANES), decay) + load(phi, i, LANES)
        store(trace, i, eligible)
        store(weights, i, load(weights, i, LANES) + move * eligible)


@kernel
def settle(learner: Td, forget: bool) -> None:
    if forget:
        learner.count = 0
