"""One warehouse and its stores (Van Roy, Bertsekas, Lee and Tsitsiklis, 1997).

States and post-decision states have the public layout: the warehouse's slots, then each store's.
A candidate's action is the warehouse's last slot.
"""

import math

import numpy as np

from fastndp_kernels.engine.menu import Menu, add, vary_rising
from fastndp_kernels.engine.streams import GuideTable, Stream, draw, jitter, normal
from fastndp_kernels.lowlevel.arrays import Floats, fill
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.intrinsics import keep_rolled
from fastndp_kernels.lowlevel.simd import (
    copy,
    load,
    load_one,
    maximum,
    minimum,
    splat,
    store,
    total,
)
from fastndp_kernels.lowlevel.structs import Struct

TALLY = ("warehouse storage", "store storage", "special deliveries", "shortage", "demand", "lost")
WAITING_BATCH = 64  # the most customers whose waiting one draw decides
STORE_LANES = 4
FAR = 1e18  # the position of the padding beyond the last store, which is never worth a shipment


class Retailer(Struct):
    stores: int
    warehouse_delay: int
    store_delay: int
    production_capacity: float
    warehouse_capacity: float
    store_capacity: float
    special_delivery_cost: float
    shortage_cost: float
    warehouse_storage_cost: float
    store_storage_cost: float
    charged_after_demand: bool
    demand: GuideTable
    waiting: GuideTable  # row n: how many of n unserved customers wait
    tally: Floats
    positions: Floats  # scratch, padded with FAR: each store's stock on hand and due
    shipments: Floats  # scratch, of the same length


class Levels(Struct):
    """Order-up-to levels, ascending."""

    model: Retailer
    warehouse: Floats  # padded for `vary_rising`
    store: Floats


class SType(Struct):
    model: Retailer
    levels: Floats  # warehouse, store
    spread: Floats  # their standard deviations when they are redrawn


class ControlNoise(Struct):
    model: Retailer
    order: float
    level: float
    store: float


@inline
def slot(model: Retailer, store_index: int, due: int) -> np.uint64:
    return np.uint64(model.warehouse_delay + 1 + store_index * (model.store_delay + 1) + due)


@inline
def find_positions(model: Retailer, state: Floats) -> float:
    """Fill in the stores' positions. Returns the warehouse's."""
    for i in range(model.stores):
        keep_rolled()
        model.positions[i] = state[slot(model, i, 0)]
    for due in range(1, model.store_delay):
        for i in range(model.stores):
            keep_rolled()
            model.positions[i] += state[slot(model, i, due)]
    warehouse = state[0]
    for due in range(1, model.warehouse_delay):
        warehouse += state[due]
    return warehouse


@inline
def _raise_to(model: Retailer, level: float) -> tuple[float, float]:
    """Set the shipments that raise stores to `level`. Returns their total and their number."""
    needed = short = splat(0.0, STORE_LANES)
    for i in range(0, len(model.positions), STORE_LANES):
        gap = maximum(level - load(model.positions, i, STORE_LANES), 0.0)
        store(model.shipments, i, gap)
        needed += gap
        short += minimum(gap, 1.0)
    return total(needed), total(short)


@inline
def _allocate(model: Retailer, level: float, stock: float) -> float:
    """Ship up to `level`, lowest stores first if stock is short. Returns the total shipped."""
    level = min(level, model.store_capacity)
    needed, short = _raise_to(model, level)
    if needed <= stock:
        return needed
    while needed > stock:  # Newton's method on a convex function never overshoots
        level -= np.ceil((needed - stock) / short)
        needed, short = _raise_to(model, level)
    left = int(stock - needed)
    for i in range(model.stores):
        at_level = model.positions[i] <= level
        model.shipments[i] += at_level & (left > 0)
        left -= at_level
    return stock


@inline
def ship(model: Retailer, state: Floats, shipped: float, post: Floats) -> None:
    """Write `post` for the scratch shipments, which total `shipped`, and no order."""
    copy(state, post)
    post[0] = state[0] - shipped
    for i in range(model.stores):
        last = slot(model, i, model.store_delay)
        post[last] = state[last] + model.shipments[i]


@inline
def order_limit(model: Retailer, position: float) -> float:
    return min(model.production_capacity, model.warehouse_capacity - position)


@inline
def _order_up_to(model: Retailer, level: float, position: float) -> float:
    return max(0.0, min(level - position, order_limit(model, position)))


@inline
def _apply_levels(
    model: Retailer, state: Floats, warehouse_level: float, store_level: float, post: Floats
) -> None:
    position = find_positions(model, state)
    shipped = _allocate(model, store_level, state[0])
    ship(model, state, shipped, post)
    post[model.warehouse_delay] += _order_up_to(model, warehouse_level, position - shipped)


@kernel
def start(model: Retailer, rng: Stream, state: Floats) -> None:
    fill(state, 0.0)


@kernel
def candidates(levels: Levels, state: Floats, menu: Menu) -> None:
    """Each distinct outcome of a pair of levels, once."""
    model, warehouse_levels = levels.model, levels.warehouse
    position, last_shipped = find_positions(model, state), -1.0
    for store_level in levels.store:
        shipped = _allocate(model, store_level, state[0])
        if shipped == last_shipped:
            continue
        last_shipped, left = shipped, position - shipped
        kept = state[0] - shipped if model.warehouse_delay == 0 else 0.0
        order = _order_up_to(model, warehouse_levels[0], left)
        ship(model, state, shipped, add(menu, kept + order, 0.0))
        vary_rising(menu, warehouse_levels[1:], kept - left, kept + order_limit(model, left))
        if shipped == state[0]:
            break


@kernel
def s_type(policy: SType, state: Floats, menu: Menu) -> None:
    post = add(menu, 0.0, 0.0)
    _apply_levels(policy.model, state, policy.levels[0], policy.levels[1], post)
    menu.actions[0] = post[policy.model.warehouse_delay]


@kernel
def redraw_levels(policy: SType, state: Floats, post: Floats, scale: float, rng: Stream) -> float:
    """Replace the control by that of levels drawn around the s-type policy's."""
    warehouse = np.rint(policy.levels[0] + scale * policy.spread[0] * normal(rng))
    stores = np.rint(policy.levels[1] + scale * policy.spread[1] * normal(rng))
    _apply_levels(policy.model, state, warehouse, stores, post)
    return 0.0


@kernel
def perturb(noise: ControlNoise, state: Floats, post: Floats, scale: float, rng: Stream) -> float:
    """Shake every shipment, and the order about the chosen warehouse position."""
    model = noise.model
    position, common = find_positions(model, state), noise.level * jitter(rng)
    target, shipped = 0.0, 0.0
    for due in range(model.warehouse_delay + 1):
        target += post[due]
    for i in range(model.stores):
        last = slot(model, i, model.store_delay)
        wanted = post[last] - state[last] + np.rint(scale * (common + noise.store * jitter(rng)))
        model.shipments[i] = max(0.0, min(wanted, model.store_capacity - model.positions[i]))
        shipped += model.shipments[i]
    if shipped > state[0]:
        share, shipped = state[0] / shipped, 0.0
        for i in range(model.stores):
            model.shipments[i] = math.floor(share * model.shipments[i])
            shipped += model.shipments[i]
    ship(model, state, shipped, post)
    target += np.rint(scale * noise.order * jitter(rng))
    post[model.warehouse_delay] += _order_up_to(model, target, position - shipped)
    return 0.0


@inline
def _move_on(post: Floats, state: Floats, first: int, delay: int, left: float) -> float:
    """A site's slots, a day later. Returns its opening stock.

    One number at a time: a vector would have to wait for the numbers that were just written.
    """
    opening = left + (load_one(post, first + 1) if delay else 0.0)
    for at in range(first + 1, first + delay):
        keep_rolled()
        state[np.uint64(at)] = load_one(post, at + 1)
    state[np.uint64(first + delay)] = 0.0
    state[np.uint64(first)] = opening
    return opening


@inline
def finish_day(
    model: Retailer, post: Floats, state: Floats, special: float, lost: float, left: float
) -> float:
    """Move the warehouse on, and charge the day. The stores pay for `left` units."""
    kept = post[0] - special
    opening = _move_on(post, state, 0, model.warehouse_delay, kept)
    kept = kept if model.charged_after_demand else opening
    warehouse, stores = model.warehouse_storage_cost * kept, model.store_storage_cost * left
    deliveries, shortage = model.special_delivery_cost * special, model.shortage_cost * lost
    tally = model.tally
    tally[0] += warehouse
    tally[1] += stores
    tally[2] += deliveries
    tally[3] += shortage
    tally[5] += lost
    return warehouse + stores + deliveries + shortage


@inline
def serve(
    model: Retailer, post: Floats, state: Floats, store_index: int, demand: float
) -> tuple[float, float]:
    """Sell at one store, and move it on. Returns the sales, and the stock that pays for storage."""
    first = slot(model, store_index, 0)
    sold = min(demand, post[first])
    left = post[first] - sold
    opening = _move_on(post, state, int(np.int64(first)), model.store_delay, left)
    return sold, left if model.charged_after_demand else opening


@kernel
def step(model: Retailer, post: Floats, rng: Stream, state: Floats) -> tuple[float, bool]:
    demanded = sold = left = 0.0
    for i in range(model.stores):
        demand = float(draw(rng, model.demand, 0))
        sales, stored = serve(model, post, state, i, demand)
        demanded, sold, left = demanded + demand, sold + sales, left + stored
    unserved, waiting = int(demanded - sold), 0
    while unserved > 0 and waiting < post[0]:
        waiting += draw(rng, model.waiting, min(unserved, WAITING_BATCH))
        unserved -= WAITING_BATCH
    special = min(float(waiting), post[0])
    model.tally[4] += demanded
    return finish_day(model, post, state, special, demanded - sold - special, left), False


@kernel
def totals(model: Retailer, post: Floats, out: Floats) -> None:
    """The warehouse's slots, then each store slot summed over the stores."""
    first = model.warehouse_delay + 1
    copy(post[:first], out)
    for due in range(model.store_delay + 1):
        amount = 0.0
        for i in range(model.stores):
            keep_rolled()
            amount += post[slot(model, i, due)]
        out[first + due] = amount
