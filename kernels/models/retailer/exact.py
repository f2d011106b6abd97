"""Every feasible control of a small retailer, and the outcomes of its day."""

from fastndp_kernels.engine.menu import Menu, add, vary
from fastndp_kernels.engine.outcomes import Outcomes, add_outcome
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, fill
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.simd import copy
from fastndp_kernels.lowlevel.structs import Struct
from fastndp_kernels.models.retailer.dynamics import (
    Retailer,
    find_positions,
    finish_day,
    order_limit,
    serve,
    ship,
    slot,
)


class Day(Struct):
    """The tables' rows are a store's stock, up to the largest demand."""

    model: Retailer
    probabilities: Floats  # of a store's demand
    waiting: Floats2  # P(it sells out, and so many customers wait)
    unserved: Floats  # the mean demand left, given that it sells out
    sold: Floats  # scratch, by store
    specials: Floats2  # scratch, two rows: the odds of each number of special deliveries


@kernel
def every_control(model: Retailer, state: Floats, menu: Menu) -> None:
    position, shipments, shipped = find_positions(model, state), model.shipments, 0.0
    fill(shipments, 0.0)
    while True:
        kept = state[0] - shipped if model.warehouse_delay == 0 else 0.0
        ship(model, state, shipped, add(menu, kept, 0.0))
        for order in range(int(order_limit(model, position - shipped))):
            vary(menu, kept + order + 1, 0.0)
        i = 0  # count on, like an odometer
        while shipped == state[0] or model.positions[i] + shipments[i] >= model.store_capacity:
            shipped -= shipments[i]
            shipments[i] = 0.0
            i += 1
            if i == model.stores:
                return
        shipments[i] += 1
        shipped += 1


@inline
def _most_sold(day: Day, post: Floats, store: int) -> float:
    return min(post[slot(day.model, store, 0)], len(day.probabilities) - 1.0)


@inline
def _add_waiting(day: Day, stock: int, most: int) -> None:
    """Add a sold-out store's waiting customers to the special deliveries."""
    before, after = day.specials[0], day.specials[1]
    fill(after, 0.0)
    for earlier in range(most + 1):
        if before[earlier] > 0:
            for more in range(len(day.probabilities) - stock):
                after[min(earlier + more, most)] += before[earlier] * day.waiting[stock, more]
    copy(after, before)


@inline
def _list_deliveries(day: Day, post: Floats, listed: Outcomes) -> None:
    """The outcomes with the scratch sales. Their costs are right on average, not one by one."""
    model, odds = day.model, day.specials[0]
    most = min(int(post[0]), len(odds) - 1)
    fill(odds, 0.0)
    odds[0] = scale = 1.0
    unserved = 0.0
    for i in range(model.stores):
        sold = int(day.sold[i])
        if sold == _most_sold(day, post, i):
            _add_waiting(day, sold, most)
            unserved += day.unserved[sold]
        else:
            scale *= day.probabilities[sold]
    for special in range(most + 1):
        if scale * odds[special] > 0:
            state = add_outcome(listed, scale * odds[special], 0.0, False)
            left = 0.0
            for i in range(model.stores):
                left += serve(model, post, state, i, day.sold[i])[1]
            cost = finish_day(model, post, state, float(special), unserved - special, left)
            listed.costs[listed.count - 1] = cost


@kernel
def outcomes(day: Day, post: Floats, listed: Outcomes) -> None:
    fill(day.sold, 0.0)
    while True:
        _list_deliveries(day, post, listed)
        i = 0
        while day.sold[i] == _most_sold(day, post, i):
            day.sold[i] = 0.0
            i += 1
            if i == day.model.stores:
                return
        day.sold[i] += 1
