"""λ-LSPE with one update a transition: step 6 of section 2.4 in Patrinos and Sarimveis (2005).

The work is bound by cache traffic. So the rank-one terms of A and of B⁻¹ are held back, counted
separately in each product, and added `HELD` at a time: most transitions only read the matrices.
"""

import math
from typing import Any

from fastndp_kernels.engine.interfaces import FEATURE_PADDING, Transition
from fastndp_kernels.engine.schedule import Schedule, value_at
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Floats3, fill
from fastndp_kernels.lowlevel.compiler import VECTOR_BITS, inline, kernel
from fastndp_kernels.lowlevel.simd import copy, decayed, load, load_one, splat, store, total, totals
from fastndp_kernels.lowlevel.structs import Struct

LANES = FEATURE_PADDING
HELD = 4
_STRIP = VECTOR_BITS // 32  # two registers
_PENALTY_EVERY = 4 * HELD  # transitions


class Lspe(Struct):
    """Matrices are in panels of rows: m[i // LANES, j, i % LANES] is element (i, j).

    Over the rows k written since the last addition, A = a - Σ traces[k] differences[k]' and
    B⁻¹ = inverse - Σ gains[k] gains[k]'. That is symmetric, so each of its panels is kept only as
    far as the end of its square on the diagonal.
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
    move: Floats  # scratch: B⁻¹ times that
    projections: Floats  # scratch: the held terms' products with a vector
    count: int = 0


@inline
def _dot(rows: Any, first: int, vector: Floats) -> float:
    product = splat(0.0, LANES)
    for i in range(0, len(vector), LANES):
        product += load(rows, first + i, LANES) * load(vector, i, LANES)
    return total(product)


@inline
def _subtract_held(panel: Floats2, first: int, left: Floats2, right: Floats2, columns: int) -> None:
    """From the panel whose first row is this."""
    size = left.shape[1]
    for lane in range(0, LANES, _STRIP):
        i = first + lane
        l0, l1 = load(left, i, _STRIP), load(left, size + i, _STRIP)
        l2, l3 = load(left, 2 * size + i, _STRIP), load(left, 3 * size + i, _STRIP)
        for j in range(columns):
            column = load(panel, j * LANES + lane, _STRIP) - l0 * load_one(right, j)
            column = column - l1 * load_one(right, size + j) - l2 * load_one(right, 2 * size + j)
            store(panel, j * LANES + lane, column - l3 * load_one(right, 3 * size + j))


@inline
def _penalise(learner: Lspe, j: int) -> None:
    """Add a made-up transition which says that weight j is 0. No term may be held."""
    size, gain = len(learner.weights), learner.gains[0]
    weight = learner.penalties[j] * size * _PENALTY_EVERY
    learner.a[j // LANES, j, j % LANES] -= weight
    scale = math.sqrt(weight / (1 + weight * learner.inverse[j // LANES, j, j % LANES]))
    for i in range(size):
        row, column = max(i, j), min(i, j)
        gain[i] = scale * learner.inverse[row // LANES, column, row % LANES]
    for i in range(0, size, LANES):
        panel, left = learner.inverse[i // LANES], load(gain, i, LANES)
        for k in range(i + LANES):
            store(panel, k * LANES, load(panel, k * LANES, LANES) - left * load_one(gain, k))


@inline
def _four_columns(panel: Floats2, j: int) -> Any:
    a, b = load(panel, j * LANES, LANES), load(panel, (j + 1) * LANES, LANES)
    return a, b, load(panel, (j + 2) * LANES, LANES), load(panel, (j + 3) * LANES, LANES)


@inline
def _weighted(columns: Any, vector: Floats, j: int) -> Any:
    """Summed apart from the running total, so that its latency is paid once for the four."""
    a, b, c, d = columns
    first_two = a * load_one(vector, j) + b * load_one(vector, j + 1)
    return first_two + c * load_one(vector, j + 2) + d * load_one(vector, j + 3)


@inline
def _find_residual(learner: Lspe, held: int, due: bool) -> None:
    weights, size = learner.weights, len(learner.weights)
    for k in range(held):
        learner.projections[k] = _dot(learner.differences, k * size, weights)
    for tile in range(len(learner.a)):
        panel, i = learner.a[tile], tile * LANES
        if due:  # here, so that the panel is read while it is still in cache
            _subtract_held(panel, i, learner.traces, learner.differences, size)
        residual = load(learner.b, i, LANES)
        for j in range(0, size, 4):
            residual += _weighted(_four_columns(panel, j), weights, j)
        for k in range(held):
            residual -= load(learner.traces, k * size + i, LANES) * load_one(learner.projections, k)
        store(learner.residual, i, residual)


@inline
def _add_mirrored(columns: Any, part: Any, out: Floats, j: int) -> None:
    """Columns before the diagonal also stand for the rows above it."""
    a, b, c, d = columns
    store(out, j, load(out, j, 4) + totals(a * part, b * part, c * part, d * part))


@inline
def _in_one_pass(panel: Floats2, i: int, x: Floats, y: Floats, to_x: Floats, to_y: Floats) -> Any:
    """A panel of B⁻¹ times x and y. Returns its own rows' part, and adds that of the rows above."""
    own_x = own_y = splat(0.0, LANES)
    x_part, y_part = load(x, i, LANES), load(y, i, LANES)
    for j in range(0, i + LANES, 4):
        columns = _four_columns(panel, j)
        own_x += _weighted(columns, x, j)
        own_y += _weighted(columns, y, j)
        if j < i:
            _add_mirrored(columns, x_part, to_x, j)
            _add_mirrored(columns, y_part, to_y, j)
    return own_x, own_y


@inline
def _in_passes(panel: Floats2, i: int, x: Floats, y: Floats, to_x: Floats, to_y: Floats) -> Any:
    own_x = own_y = splat(0.0, LANES)
    for j in range(i + LANES):
        column = load(panel, j * LANES, LANES)
        own_x += column * load_one(x, j)
        own_y += column * load_one(y, j)
    x_part = load(x, i, LANES)
    for j in range(0, i, 4):
        _add_mirrored(_four_columns(panel, j), x_part, to_x, j)
    y_part = load(y, i, LANES)
    for j in range(0, i, 4):
        _add_mirrored(_four_columns(panel, j), y_part, to_y, j)
    return own_x, own_y


# Four columns overflow narrower registers, and one pass then slows the whole loop by an eighth.
_multiply = _in_one_pass if VECTOR_BITS == 512 else _in_passes


@inline
def _move_weights(learner: Lspe, phi: Floats, held: int) -> None:
    """w += step B⁻¹ residual. The same pass leaves B⁻¹ phi in the next row of `gains`."""
    residual, gains, projections = learner.residual, learner.gains, learner.projections
    size, moves, own = len(phi), learner.move, learner.gains[held]
    for k in range(held):
        projections[k] = _dot(gains, k * size, residual)
        projections[HELD + k] = _dot(gains, k * size, phi)
    for tile in range(len(learner.inverse)):
        panel, i = learner.inverse[tile], tile * LANES
        move, gain = _multiply(panel, i, residual, phi, moves, own)
        for k in range(held):
            column = load(gains, k * size + i, LANES)
            move -= column * load_one(projections, k)
            gain -= column * load_one(projections, HELD + k)
        store(moves, i, move)
        store(own, i, gain)
    step = value_at(learner.step, learner.count)
    for i in range(0, size, LANES):
        store(learner.weights, i, load(learner.weights, i, LANES) + step * load(moves, i, LANES))


@kernel
def update(learner: Lspe, transition: Transition) -> None:
    phi, size, held = transition.phi, len(transition.phi), learner.count & (HELD - 1)
    due = held == 0 and learner.count > 0
    _find_residual(learner, held, due)
    if due:
        for i in range(size - LANES, -1, -LANES):
            _subtract_held(learner.inverse[i // LANES], i, learner.gains, learner.gains, i + LANES)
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
    copy(learner.traces[(learner.count - 1) & (HELD - 1)], learner.traces[HELD - 1])  # it goes on
    learner.count = 0
    fill(learner.b, 0.0)
    for j in range(len(learner.b)):
        for tile in range(len(learner.a)):
            fill(learner.a[tile, j], 0.0)
            copy(learner.first_inverse[tile, j], learner.inverse[tile, j])
