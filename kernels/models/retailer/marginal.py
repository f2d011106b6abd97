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
from fastndp_kernels.lowlevel.intrinsics import keep_rolled
from fastndp_kernels.lowlevel.simd import (
    least,
    load,
    load_one,
    maximum,
    minimum,
    narrowed,
    rint,
    splat,
    store,
    total,
    where,
)
from fastndp_kernels.lowlevel.structs import Struct
from fastndp_kernels.models.retailer.dynamics import (
    FAR,
    STORE_LANES,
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
    covariates: Floats2  # scratch, [covariate, store], padded like the model's positions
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
    amounts: Singles  # these four are padded to whole vectors, with no room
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
    last = len(basis.unserved_mean) - 1.0
    for i in range(model.stores if delay else 0):
        at, column = slot(model, i, 0), np.uint64(i)
        on_hand = covariates[0, column] = post[at]
        stock = int(min(on_hand, last))
        short = covariates[np.uint64(delay), column] = load_one(basis.unserved_mean, stock)
        unserved += short
        variance += load_one(basis.unserved_variance, stock)
        left = on_hand - mean_demand + short  # roughly, when today's shipment arrives
        for due in range(1, delay):
            keep_rolled()
            arriving = covariates[np.uint64(due), column] = post[at + np.uint64(due)]
            left = max(left + arriving, 0.0)
            left += _unserved(basis, left) - mean_demand
        if delay > 1:
            covariates[np.uint64(delay + 1), column] = left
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
        keep_rolled()
        slope += load_one(weights, load_one(at, j)) * load_one(standard, j)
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
    lowest, lanes = splat(np.inf, STORE_LANES), len(model.positions)
    for at in range(0, lanes, STORE_LANES):
        position = load(model.positions, at, STORE_LANES)
        slope = position * (0.0 if model.store_delay else 2 * square)  # the last slot is empty
        for k in range(len(covariates)):
            weight = _other_weight(greedy, 1 + k) * unit
            slope += weight * load(covariates, k * lanes + at, STORE_LANES)
        slope = where(position < FAR, slope, splat(np.inf, STORE_LANES))
        store(slopes, at, slope)
        lowest = minimum(lowest, slope)
    # A fit can make q negative; shipments are then split as if it were just above 0.
    per_unit, least_slope, top = 0.5 / max(square, 1e-3), least(lowest), splat(0.0, STORE_LANES)
    for at in range(0, lanes, STORE_LANES):
        position = load(model.positions, at, STORE_LANES)
        room = minimum(maximum(greedy.highest_store - position, 0.0), state[0])
        excess = where(position < FAR, load(slopes, at, STORE_LANES) - least_slope, 0.0 * room)
        store(greedy.starts, at, narrowed(excess * per_unit))
        store(greedy.single_slopes, at, narrowed(excess))
        store(greedy.rooms, at, narrowed(room))
        top = maximum(top, excess * per_unit + room)
    return least_slope, min(-least(0.0 - top), greedy.highest_store + 1)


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
def _ship_to(greedy: Greedy, level: float) -> float:
    """Set the amounts, sixteen stores at a time. Returns their total."""
    shipped = splat(np.float32(0), LEVELS)
    for at in range(0, len(greedy.amounts), LEVELS):
        wanted = rint(level - load(greedy.starts, at, LEVELS))
        amount = minimum(maximum(wanted, 0.0), load(greedy.rooms, at, LEVELS))
        store(greedy.amounts, at, amount)
        shipped += amount
    return float(total(shipped))


@inline
def _unit_costs(greedy: Greedy, square: float, at: int, change: float) -> Any:
    """What a unit more (change 1) or less (-1) at each of sixteen stores adds to their terms."""
    amount = load(greedy.amounts, at, LEVELS)
    slope = 2 * square * amount + load(greedy.single_slopes, at, LEVELS)
    after = amount + change
    cost = where(after > load(greedy.rooms, at, LEVELS), np.inf, change * slope + square)
    return where(after < 0, np.inf, cost)


@inline
def _cheapest_unit(greedy: Greedy, square: float, change: float) -> float:
    lowest = splat(np.float32(np.inf), LEVELS)
    for at in range(0, len(greedy.amounts), LEVELS):
        lowest = minimum(lowest, _unit_costs(greedy, square, at, change))
    return float(least(lowest))


@inline
def _move_unit(greedy: Greedy, square: float, change: float, cost: float) -> None:
    """At the first store where it costs so little."""
    ramp = load(greedy.ramp, 0, LEVELS)
    for at in range(0, len(greedy.amounts), LEVELS):
        first = least(where(_unit_costs(greedy, square, at, change) > cost, LEVELS, ramp))
        amount, apart = load(greedy.amounts, at, LEVELS), (ramp - first) * (ramp - first)
        store(greedy.amounts, at, where(apart < 1, amount + change, amount))
        if first < LEVELS:
            return


@inline
def _move_units(greedy: Greedy, terms: Any, square: float, shipped: float) -> float:
    """Add or take back single units while that pays. Returns the order.

    A level moves all stores that tie, so its total can miss the best by a unit a store.
    """
    table, lane = greedy.orders, 0
    for moves in range(greedy.basis.model.stores, -1, -1):
        if lane == 0 or lane == LEVELS - 1:
            lane = LEVELS // 2
            totals = load(greedy.ramp, 0, LEVELS) + (shipped - lane)
            value, order = _common_part(greedy, terms, totals)
            store(table, 0, order)
            store(table, LEVELS, value)
        more, less = _cheapest_unit(greedy, square, 1.0), _cheapest_unit(greedy, square, -1.0)
        here = load_one(table, LEVELS + lane)
        adding = load_one(table, LEVELS + lane + 1) - here + more
        removing = load_one(table, LEVELS + lane - 1) - here + less
        if not (moves and min(adding, removing) < 0):
            break
        change = 1 if adding < removing else -1
        _move_unit(greedy, square, float(change), more if adding < removing else less)
        shipped, lane = shipped + change, lane + change
    return float(load_one(table, lane))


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

    total_shipped, is_exact = _ship_to(greedy, best_level), stock <= _EXACT_SINGLE
    if greedy.unit_moves and is_exact:
        best_order = _move_units(greedy, terms, square, total_shipped)
    total_shipped = 0.0
    for i in range(model.stores):
        amount = float(load_one(greedy.amounts, i))
        if not is_exact:
            amount = min(amount, stock - total_shipped, model.store_capacity - model.positions[i])
        model.shipments[i] = amount
        total_shipped += amount
    best_order = max(min(np.rint(best_order), order_limit(model, position - total_shipped)), 0.0)
    post = add(menu, 0.0, 0.0)
    ship(model, state, total_shipped, post)
    menu.actions[0] = post[due] + best_order
