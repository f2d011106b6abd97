"""λ-LSPE with one update a transition: step 6 of section 2.4 in Patrinos and Sarimveis (2005).

The work is bound by cache traffic. So the rank-one terms of A and of B⁻¹ are held back, counted
separately in each product, and added `HELD` at a time: most transitions only read the matrices.
"""

import math
from typing import Any

from fastndp_kernels.engine.interfaces import FEATURE_PADDING, Transition
from fastndp_kernels.engine.schedule import Schedule, value_at
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Floats3, fill
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.simd import copy, decayed, load, load_one, splat, store, total
from fastndp_kernels.lowlevel.structs import Struct

LANES = FEATURE_PADDING
HELD = 4
_HALF = LANES // 2
_PENALTY_EVERY = 4 * HELD  # transitions


class Lspe(Struct):
    """Matrices are in panels of rows: m[i // LANES, j, i % LANES] is element (i, j).

    Over the rows k written since the last addition, A = a - Σ traces[k] differences[k]' and
    B⁻¹ = inverse - Σ gains[k] gains[k]'.
    """

    weights: Floats
    step: Schedule
    decay: float  # αλ
    penalties: Floats  # each weight's, for a transition
    first_inverse: Floats3
    a: Floats3
    b: Floats
    inverse: Floats3
    traces: Floats2
    differences: Floats2  # phi - α phi_next
    gains: Floats2
    residual: Floats  # scratch: A w + b
    projections: Floats  # scratch: the held terms' products with a vector
    count: int = 0


@inline
def _dot(rows: Any, first: int, vector: Floats) -> float:
    product = splat(0.0, LANES)
    for i in range(0, len(vector), LANES):
        product += load(rows, first + i, LANES) * load(vector, i, LANES)
    return total(product)


@inline
def _subtract_held(matrix: Floats3, left: Floats2, right: Floats2) -> None:
    size = left.shape[1]
    for i in range(0, size, _HALF):
        panel, lane = matrix[i // LANES], i % LANES
        l0, l1 = load(left, i, _HALF), load(left, size + i, _HALF)
        l2, l3 = load(left, 2 * size + i, _HALF), load(left, 3 * size + i, _HALF)
        for j in range(size):
            column = load(panel, j * LANES + lane, _HALF) - l0 * load_one(right, j)
            column = column - l1 * load_one(right, size + j) - l2 * load_one(right, 2 * size + j)
            store(panel, j * LANES + lane, column - l3 * load_one(right, 3 * size + j))


@inline
def _penalise(learner: Lspe, j: int) -> None:
    """Add a made-up transition which says that weight j is 0. No term may be held."""
    size, gain = len(learner.weights), learner.gains[0]
    weight = learner.penalties[j] * size * _PENALTY_EVERY
    learner.a[j // LANES, j, j % LANES] -= weight
    scale = math.sqrt(weight / (1 + weight * learner.inverse[j // LANES, j, j % LANES]))
    for i in range(0, size, LANES):
        store(gain, i, scale * load(learner.inverse[i // LANES], j * LANES, LANES))
    for i in range(0, size, LANES):
        panel, left = learner.inverse[i // LANES], load(gain, i, LANES)
        for k in range(size):
            store(panel, k * LANES, load(panel, k * LANES, LANES) - left * load_one(gain, k))


@inline
def _find_residual(learner: Lspe, held: int) -> None:
    weights, size = learner.weights, len(learner.weights)
    for k in range(held):
        learner.projections[k] = _dot(learner.differences, k * size, weights)
    for tile in range(len(learner.a)):
        panel, i = learner.a[tile], tile * LANES
        even, odd = load(learner.b, i, LANES), splat(0.0, LANES)
        for j in range(0, size, 2):
            even += load(panel, j * LANES, LANES) * load_one(weights, j)
            odd += load(panel, (j + 1) * LANES, LANES) * load_one(weights, j + 1)
        for k in range(held):
            odd -= load(learner.traces, k * size + i, LANES) * load_one(learner.projections, k)
        store(learner.residual, i, even + odd)


@inline
def _move_weights(learner: Lspe, phi: Floats, held: int) -> None:
    """w += step B⁻¹ residual. The same pass leaves B⁻¹ phi in the next row of `gains`."""
    residual, gains, projections = learner.residual, learner.gains, learner.projections
    size, step = len(phi), value_at(learner.step, learner.count)
    for k in range(held):
        projections[k] = _dot(gains, k * size, residual)
        projections[HELD + k] = _dot(gains, k * size, phi)
    for tile in range(len(learner.inverse)):
        panel, i = learner.inverse[tile], tile * LANES
        move = gain = splat(0.0, LANES)
        for j in range(size):
            column = load(panel, j * LANES, LANES)
            move += column * load_one(residual, j)
            gain += column * load_one(phi, j)
        for k in range(held):
            column = load(gains, k * size + i, LANES)
            move -= column * load_one(projections, k)
            gain -= column * load_one(projections, HELD + k)
        store(learner.weights, i, load(learner.weights, i, LANES) + step * move)
        store(gains, held * size + i, gain)


@kernel
def update(learner: Lspe, transition: Transition) -> None:
    phi, size, held = transition.phi, len(transition.phi), learner.count & (HELD - 1)
    due = held == 0 and learner.count > 0  # each matrix is then read while it is still in cache
    if due:
        _subtract_held(learner.a, learner.traces, learner.differences)
    _find_residual(learner, held)
    if due:
        _subtract_held(learner.inverse, learner.gains, learner.gains)
        turn, since = divmod(learner.count, _PENALTY_EVERY)
        if since == 0 and learner.penalties[turn % size]:
            _penalise(learner, turn % size)
    _move_weights(learner, phi, held)

    # Sherman-Morrison. Splitting the denominator between both factors keeps B⁻¹ exactly symmetric.
    row, last_row = held * size, ((held - 1) & (HELD - 1)) * size
    scale = 1 / math.sqrt(1 + _dot(learner.gains, row, phi))
    decay = 0.0 if transition.first else learner.decay
    for i in range(0, size, LANES):
        now, ahead = load(phi, i, LANES), load(transition.phi_next, i, LANES)
        trace = decayed(load(learner.traces, last_row + i, LANES), decay) + now
        store(learner.traces, row + i, trace)
        store(learner.differences, row + i, now - transition.discount * ahead)
        store(learner.b, i, load(learner.b, i, LANES) + trace * transition.cost)
        store(learner.gains, row + i, scale * load(learner.gains, row + i, LANES))
    learner.count += 1


@kernel
def catch_up(learner: Lspe, forget: bool) -> None:
    if not forget:
        return
    learner.count = 0
    fill(learner.b, 0.0)
    for j in range(len(learner.b)):
        for tile in range(len(learner.a)):
            fill(learner.a[tile, j], 0.0)
            copy(learner.first_inverse[tile, j], learner.inverse[tile, j])
