"""λ-LSPE with one update a transition: step 6 of section 2.4 in Patrinos and Sarimveis (2005).

The work is bound by cache traffic, so each matrix is read and written once a transition. For
that, B⁻¹'s rank-one term waits in `held` and is applied during the next transition's pass.
"""

import math

from fastndp_kernels.arrays import Floats, Floats3, fill
from fastndp_kernels.compiler import inline, kernel
from fastndp_kernels.interfaces import FEATURE_PADDING, Transition
from fastndp_kernels.schedule import Schedule, value_at
from fastndp_kernels.simd import decayed, load, load_one, splat, store, total
from fastndp_kernels.structs import Struct

LANES = FEATURE_PADDING


class Lspe(Struct):
    """Matrices are in panels of rows: m[i // LANES, j, i % LANES] is element (i, j)."""

    weights: Floats
    step: Schedule
    decay: float  # αλ
    delta: float
    a: Floats3
    b: Floats
    inverse: Floats3  # B⁻¹ + held held'
    held: Floats
    trace: Floats
    difference: Floats  # scratch: α phi_next - phi
    residual: Floats  # scratch: A w + b
    gain: Floats  # scratch: B⁻¹ phi
    count: int = 0


@inline
def _pass_over_a(learner: Lspe, transition: Transition) -> None:
    """residual = A w + b; then A += z difference' and b += z cost."""
    weights, difference, phi = learner.weights, learner.difference, transition.phi
    decay = 0.0 if transition.first else learner.decay
    for i in range(0, len(weights), LANES):
        ahead = transition.discount * load(transition.phi_next, i, LANES)
        store(difference, i, ahead - load(phi, i, LANES))
    for tile in range(len(learner.a)):
        panel, i = learner.a[tile], tile * LANES
        trace = decayed(load(learner.trace, i, LANES), decay) + load(phi, i, LANES)
        store(learner.trace, i, trace)
        even, odd = load(learner.b, i, LANES), splat(0.0, LANES)
        store(learner.b, i, even + trace * transition.cost)
        for j in range(0, len(weights), 2):
            column = load(panel, j * LANES, LANES)
            even += column * load_one(weights, j)
            store(panel, j * LANES, column + trace * load_one(difference, j))
            column = load(panel, (j + 1) * LANES, LANES)
            odd += column * load_one(weights, j + 1)
            store(panel, (j + 1) * LANES, column + trace * load_one(difference, j + 1))
        store(learner.residual, i, even + odd)


@inline
def _pass_over_inverse(learner: Lspe, phi: Floats, step: float) -> None:
    """Bring B⁻¹ up to date, move the weights by B⁻¹ residual, and find gain = B⁻¹ phi."""
    held, residual = learner.held, learner.residual
    for tile in range(len(learner.inverse)):
        panel, i = learner.inverse[tile], tile * LANES
        own = load(held, i, LANES)
        move = gain = splat(0.0, LANES)
        for j in range(len(held)):
            column = load(panel, j * LANES, LANES) - own * load_one(held, j)
            store(panel, j * LANES, column)
            move += column * load_one(residual, j)
            gain += column * load_one(phi, j)
        store(learner.weights, i, load(learner.weights, i, LANES) + step * move)
        store(learner.gain, i, gain)


@kernel
def update(learner: Lspe, transition: Transition) -> None:
    phi, gain = transition.phi, learner.gain
    _pass_over_a(learner, transition)
    _pass_over_inverse(learner, phi, value_at(learner.step, learner.count))
    learner.count += 1
    # Sherman-Morrison. Splitting the denominator between both factors keeps B⁻¹ exactly symmetric.
    product = splat(0.0, LANES)
    for i in range(0, len(phi), LANES):
        product += load(gain, i, LANES) * load(phi, i, LANES)
    scale = 1 / math.sqrt(1 + total(product))
    for i in range(0, len(phi), LANES):
        store(learner.held, i, scale * load(gain, i, LANES))


@kernel
def settle(learner: Lspe, forget: bool) -> None:
    if not forget:
        return
    learner.count = 0
    fill(learner.b, 0.0)
    fill(learner.held, 0.0)
    for j in range(len(learner.b)):
        for tile in range(len(learner.a)):
            fill(learner.a[tile, j], 0.0)
            fill(learner.inverse[tile, j], 0.0)
        learner.inverse[j // LANES, j, j % LANES] = learner.delta
