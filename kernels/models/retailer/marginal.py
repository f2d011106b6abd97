"""The retailer's marginal-value features, and the greedy control for them in steps of one unit.

The value is a quadratic in totals, plus Σ t (q t + Σ c_k s_k) over stores, where t is a store's
last slot and s its covariates, plus terms for the warehouse's shortfall today. For any total
shipped, the best split raises t + Σ c_k s_k / 2q to a common level, and the best order is the
vertex of a parabola. Only the level has to be searched.
"""

import math
from typing import Any

import numpy as np

from fastndp_kernels.engine.menu import Menu, add
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Ints, Ints2, Singles, dot, fill
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.simd import (
    least,
    load,
    load_one,
    maximum,
    minimum,
    rint,
    splat,
    store,
    where,
)
from fastndp_kernels.lowlevel.structs import Struct
from fastndp_kernels.models.retailer.dynamics import (
    Retailer,
    find_positions,
    order_limit,
    ship,
    slot,
    totals,
)
from fastndp_kernels.values import polynomial

LEVELS = 16  # tried at once
KNOTS = (0.0, 1.25, 2.5)  # standard deviations of waiting demand where a shortfall term sets in
_FINEST_STEP = 0.8
_EXACT_SINGLE = 2.0**23  # beyond this stock, single precision cannot tell one unit from the next


class Marginal(Struct):
    model: Retailer
    quadratic: polynomial.Polynomial
    quadratic_size: int
    unserved_mean: Floats  # of a store's demand, by its stock on hand; the last entry is 0
    unserved_variance: Floats
    covariates: Floats2  # scratch, [covariate, store]
    summary: Floats  # scratch: the quadratic's variables, then the other features unscaled
    origin: Floats  # of those other features
    scale: Floats
    waiting_mean: float = 0.0  # scratch
    waiting_std: float = 0.0
    wait_probability: float = 0.0


class Greedy(Struct):
    basis: Marginal
    weights: Floats
    linear_at: Ints  # where the weights of the warehouse's stock, the order and the shipments are
    product_at: Ints2  # and those of their products with each variable
    others_at: int  # where the weights after the quadratic's begin
    lowest_position: float  # the warehouse stays where the features have been fitted
    highest_position: float
    highest_store: float
    unit_moves: bool
    ramp: Singles  # 0, 1, ..., LEVELS - 1
    slopes: Floats  # scratch, a store each
    starts: Singles  # scratch: the level at which a store begins to be served
    single_slopes: Singles
    rooms: Singles
    orders: Singles  # scratch, a level each


@inline
def _unserved(basis: Marginal, stock: float) -> float:
    table = basis.unserved_mean
    stock = min(stock, len(table) - 2.0)
    whole = int(stock)
    below = load_one(table, whole)
    return below + (stock - whole) * (load_one(table, whole + 1) - below)


@inline
def _summarise(basis: Marginal, post: Floats) -> None:
    """The variables and covariates. Those made here do not depend on today's control."""
    model, covariates, summary = basis.model, basis.covariates, basis.summary
    delay, mean_demand = model.store_delay, basis.unserved_mean[0]
    totals(model, post, summary)
    unserved = variance = projected = 0.0
    for i in range(model.stores if delay else 0):
        for due in range(delay):
            covariates[due, i] = post[slot(model, i, due)]
        stock = int(min(post[slot(model, i, 0)], len(basis.unserved_mean) - 1.0))
        short = covariates[delay, i] = load_one(basis.unserved_mean, stock)
        unserved += short
        variance += load_one(basis.unserved_variance, stock)
        if delay > 1:  # roughly what will be left when today's shipment arrives
            left = post[slot(model, i, 0)] - mean_demand + short
            for due in range(1, delay):
                left = max(left + post[slot(model, i, due)], 0.0)
                left += _unserved(basis, left) - mean_demand
            covariates[delay + 1, i] = left
            projected += left
    first = model.warehouse_delay + delay + 2
    if delay:
        summary[first] = unserved
    else:  # today's shipments decide what goes unserved, so take a fixed yardstick
        variance = model.stores * basis.unserved_variance[0]
    if delay > 1:
        summary[first + 1] = projected
    waits = basis.wait_probability
    basis.waiting_mean = waits * unserved
    basis.waiting_std = math.sqrt(waits * (waits * variance + (1 - waits) * unserved) + 0.25)


@kernel
def describe(basis: Marginal, post: Floats, out: Floats) -> None:
    """The quadratic's variables; then Σ t², each Σ t s, the shortfall terms and each Σ s s'."""
    model, covariates, count = basis.model, basis.covariates, len(basis.covariates)
    _summarise(basis, post)
    first = len(basis.quadratic.origin)
    for j in range(first):
        out[j] = basis.summary[j]
    fill(out[first : first + 1 + count], 0.0)
    for i in range(model.stores):
        last = post[slot(model, i, model.store_delay)]
        out[first] += last * last
        for k in range(count):
            out[first + 1 + k] += last * covariates[k, i]
    at = first + 1 + count
    # With no delay the order also adds to the stock, and its parabola could not allow for these.
    spread = basis.waiting_std if model.warehouse_delay else 0.0
    for knot in KNOTS:
        out[at] = spread * max(knot - (post[0] - basis.waiting_mean) / basis.waiting_std, 0.0) ** 2
        at += 1
    for k in range(count):
        for other in range(k + 1):
            out[at] = dot(covariates[k], covariates[other])
            at += 1


@kernel
def encode(basis: Marginal, post: Floats, phi: Floats) -> None:
    describe(basis, post, basis.summary)
    polynomial.encode(basis.quadratic, basis.summary, phi)
    raw, out = basis.summary[len(basis.quadratic.origin) :], phi[basis.quadratic_size :]
    for j in range(len(raw)):
        out[j] = (raw[j] - basis.origin[j]) * basis.scale[j]


@inline
def _slope(greedy: Greedy, moved: int, variable: int) -> float:
    """The quadratic's derivative in one of the three moved variables, with nothing moved yet."""
    quadratic, weights, at = greedy.basis.quadratic, greedy.weights, greedy.product_at[moved]
    standard = quadratic.standard
    slope = weights[greedy.linear_at[moved]] + weights[at[variable]] * standard[variable]
    for j in range(len(at)):
        slope += load_one(weights, at[j]) * standard[j]
    return slope * quadratic.scale[variable]


@inline
def _curvature(greedy: Greedy, moved: int, variable: int, other: int) -> float:
    scale = greedy.basis.quadratic.scale
    weight = greedy.weights[greedy.product_at[moved, other]]
    return weight * scale[variable] * scale[other] * (2 if variable == other else 1)


@inline
def _other_weight(greedy: Greedy, index: int) -> float:
    return load_one(greedy.weights, greedy.others_at + index) * load_one(greedy.basis.scale, index)


@inline
def _rank_stores(greedy: Greedy, state: Floats, square: float, unit: float) -> tuple[float, float]:
    """Each store's marginal cost and room. Returns the least slope, and the top useful level."""
    model, covariates, slopes = greedy.basis.model, greedy.basis.covariates, greedy.slopes
    for i in range(model.stores):
        slopes[i] = 2 * square * state[slot(model, i, model.store_delay)]
    for k in range(len(covariates)):
        weight = _other_weight(greedy, 1 + k) * unit
        for i in range(model.stores):
            slopes[i] += weight * covariates[k, i]
    lowest, top = math.inf, 0.0
    for slope in slopes:
        lowest = slope if slope < lowest else lowest
    # A fit can make q negative; shipments are then split as if it were just above 0.
    per_unit = 0.5 / max(square, 1e-3)
    for i in range(model.stores):
        room = min(max(greedy.highest_store - model.positions[i], 0.0), state[0])
        start = (slopes[i] - lowest) * per_unit
        greedy.starts[i], greedy.single_slopes[i], greedy.rooms[i] = start, slopes[i] - lowest, room
        top = max(top, start + room)
    return lowest, min(top, greedy.highest_store + 1)


@inline
def _shipments(greedy: Greedy, level: Any, i: int) -> Any:
    wanted = rint(level - load_one(greedy.starts, i))
    return minimum(maximum(wanted, 0.0), load_one(greedy.rooms, i))


@inline
def _common_part(greedy: Greedy, terms: Any, shipped: Any) -> tuple[Any, Any]:
    """For each total shipped: the value but for the stores' own terms, and the best order."""
    n, nn, o, oo, no, knot_unit, position, stock = terms
    basis = greedy.basis
    left, slope = position - shipped, o + no * shipped
    order = maximum(rint(slope * (-1 / max(oo, 1e-6))), greedy.lowest_position - left)
    order = minimum(order, greedy.highest_position - left)
    order = maximum(minimum(order, basis.model.production_capacity), 0.0)
    value = shipped * (n + 0.5 * nn * shipped) + order * (slope + 0.5 * oo * order)
    margin = (stock - basis.waiting_mean - shipped) * (1 / basis.waiting_std)
    for k in range(len(KNOTS)):
        short = maximum(KNOTS[k] - margin, 0.0)
        value += _other_weight(greedy, 1 + len(basis.covariates) + k) * knot_unit * short * short
    return where(shipped > stock, np.inf, value), order


@inline
def _move_units(greedy: Greedy, terms: Any, square: float, shipped: float) -> tuple[float, float]:
    """Add or take back single units while that pays. Returns the total shipped, and the order.

    A level moves all stores that tie, so its total can miss the best by a unit a store.
    """
    model, table, lane = greedy.basis.model, greedy.orders, 0
    shipments, slopes = model.shipments, greedy.single_slopes
    for moves in range(model.stores + 1):
        if lane == 0 or lane == LEVELS - 1:
            lane = LEVELS // 2
            value, order = _common_part(
                greedy, terms, load(greedy.ramp, 0, LEVELS) + (shipped - lane)
            )
            store(table, 0, order)
            store(table, LEVELS, value)
        cheapest, dearest, taker, giver = math.inf, -math.inf, 0, 0
        for i in range(model.stores):
            slope = 2 * square * shipments[i] + slopes[i]
            more = slope if shipments[i] + 1 <= greedy.rooms[i] else math.inf
            less = slope if shipments[i] > 0 else -math.inf
            taker, cheapest = (i, more) if more < cheapest else (taker, cheapest)
            giver, dearest = (i, less) if less > dearest else (giver, dearest)
        here = load_one(table, LEVELS + lane)
        adding = load_one(table, LEVELS + lane + 1) - here + cheapest + square
        removing = load_one(table, LEVELS + lane - 1) - here - dearest + square
        if moves == model.stores or not min(adding, removing) < 0 or terms[-1] > _EXACT_SINGLE:
            break
        change = 1 if adding < removing else -1
        shipments[np.uint64(taker if change > 0 else giver)] += change
        shipped, lane = shipped + change, lane + change
    return shipped, float(load_one(table, lane))


@kernel
def candidates(greedy: Greedy, state: Floats, menu: Menu) -> None:
    """List the best control alone."""
    basis, model, quadratic = greedy.basis, greedy.basis.model, greedy.basis.quadratic
    position, stock = find_positions(model, state), state[0]
    _summarise(basis, state)
    for j in range(len(quadratic.standard)):
        quadratic.standard[j] = (basis.summary[j] - quadratic.origin[j]) * quadratic.scale[j]

    # The quadratic in N, the total shipped (from variable 0 to `sent`), and in the order.
    due, sent = model.warehouse_delay, model.warehouse_delay + model.store_delay + 1
    nn = _curvature(greedy, 0, 0, 0) + _curvature(greedy, 2, sent, sent)
    nn -= 2 * _curvature(greedy, 0, 0, sent)
    no = _curvature(greedy, 1, due, sent) - _curvature(greedy, 1, due, 0)
    oo, square = _curvature(greedy, 1, due, due), _other_weight(greedy, 0)
    size = abs(nn) + abs(oo) + abs(square)
    unit = 1 / size if size > 0 else 1.0  # so that single precision serves for any unit of cost
    nn, no, oo, square = nn * unit, no * unit, oo * unit, square * unit
    lowest, top = _rank_stores(greedy, state, square, unit)
    n = (_slope(greedy, 2, sent) - _slope(greedy, 0, 0)) * unit + lowest
    o = _slope(greedy, 1, due) * unit
    terms = (n, nn, o, oo, no, unit * basis.waiting_std if due else 0.0, position, stock)

    best, best_level, best_order = np.float32(np.inf), 0.0, 0.0
    first, step = 0.0, max(min(top, stock + 1), 1.0) / (LEVELS - 1)
    while True:
        level = first + step * load(greedy.ramp, 0, LEVELS)
        shipped = value = splat(np.float32(0), LEVELS)
        for i in range(model.stores):
            amount = _shipments(greedy, level, i)
            shipped += amount
            value += amount * (square * amount + load_one(greedy.single_slopes, i))
        common, order = _common_part(greedy, terms, shipped)
        value += common
        lowest_value = least(value)
        if lowest_value < best:
            lane = int(least(where(value > lowest_value, LEVELS - 1, load(greedy.ramp, 0, LEVELS))))
            store(greedy.orders, 0, order)
            store(greedy.orders, LEVELS, level)
            best, best_order, best_level = (
                lowest_value,
                greedy.orders[lane],
                greedy.orders[LEVELS + lane],
            )
        if not step > _FINEST_STEP:
            break
        step *= 2 / (LEVELS + 1)
        first = best_level - step * (LEVELS - 1) / 2

    total_shipped = 0.0
    for i in range(model.stores):
        # Single precision is exact to 2^24 units; these limits keep larger amounts feasible too.
        amount = float(least(_shipments(greedy, splat(np.float32(best_level), 1), i)))
        amount = min(amount, stock - total_shipped, model.store_capacity - model.positions[i])
        model.shipments[i] = amount
        total_shipped += amount
    if greedy.unit_moves:
        total_shipped, best_order = _move_units(greedy, terms, square, total_shipped)
    best_order = max(min(np.rint(best_order), order_limit(model, position - total_shipped)), 0.0)
    post = add(menu, 0.0, 0.0)
    ship(model, state, total_shipped, post)
    menu.actions[0] = post[due] + best_order
