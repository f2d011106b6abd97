"""A small retailer's rules for exact solving: every feasible control, and a day's outcomes."""

import math
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from fastndp.core.layout import Layout
from fastndp.core.policy import Policy
from fastndp.errors import InputError
from fastndp.exact.form import ExactForm
from fastndp.exact.options import Options
from fastndp.models.built_in import expected_excess
from fastndp.support import limits
from fastndp_kernels.lowlevel.arrays import Floats2, constant, zeros
from fastndp_kernels.lowlevel.structs import Closure
from fastndp_kernels.models.retailer import exact as kernels

if TYPE_CHECKING:
    from fastndp.models.retailer.model import Retailer


def _count(model: "Retailer", warehouse_slots: int, store_slots: int) -> int:
    """The ways to fill so many slots at each site."""
    capacity, dues = model.warehouse_capacity, warehouse_slots - 1
    # Inclusion and exclusion, over the orders that would pass the production capacity.
    warehouse = sum(
        (-1) ** over * math.comb(dues, over) * math.comb(room + warehouse_slots, warehouse_slots)
        for over in range(dues + 1)
        if (room := capacity - over * (model.production_capacity + 1)) >= 0
    )
    return warehouse * math.comb(model.store_capacity + store_slots, store_slots) ** model.stores


def state_count(model: "Retailer") -> int:
    return _count(model, max(model.warehouse_delay, 1), max(model.store_delay, 1))


def require_room(model: "Retailer", options: Options) -> None:
    posts = _count(model, model.warehouse_delay + 1, model.store_delay + 1)
    sales = min(model.store_capacity // (model.store_delay + 2), len(model.demand_probabilities))
    each = 8 * model.state_size + 40 + 12 * (sales + 1) ** model.stores
    options.require_room(state_count(model), posts * each)


def every_control(model: "Retailer") -> Policy:
    rows = min(
        math.comb(model.warehouse_capacity + model.stores, model.stores),
        (model.store_capacity + 1) ** model.stores,
    )
    count = rows * (min(model.production_capacity, model.warehouse_capacity) + 1)
    grid = model.layout  # exploring this policy lists the grid on the same menu
    layout = Layout(
        model.state_size,
        max(count, grid.max_candidates),
        max(rows, grid.max_rows),
        grid.action_slot,
    )
    controls = Closure(kernels.every_control, model.params())
    return Policy.from_parts(model, "controls", controls, layout=layout)


def _waiting(model: "Retailer", stocks: int) -> Floats2:
    """P(demand >= stock, and so many of the unserved wait), a row for each stock."""
    demand, chance = model.demand_probabilities, model.wait_probability
    waits = np.arange(len(demand))
    unserved = waits[:, None]
    leaves = np.maximum(unserved - waits, 0)
    ways = gammaln(unserved + 1) - gammaln(waits + 1) - gammaln(leaves + 1)
    thinned = np.tril(np.exp(ways + xlogy(waits, chance) + xlog1py(leaves, -chance)))
    rows = [(demand[s:, None] * thinned[: len(demand) - s]).sum(axis=0) for s in range(stocks)]
    return np.array(rows)


def outcomes(model: "Retailer") -> tuple[Closure, int]:
    demand = model.demand_probabilities
    stocks = min(model.store_capacity + 1, len(demand))
    specials = min(model.warehouse_capacity, model.stores * (len(demand) - 1)) + 1
    most = stocks**model.stores + (stocks**model.stores - (stocks - 1) ** model.stores) * specials
    if max(most * model.state_size, stocks * len(demand) ** 2) > limits.ARRAY_CELLS:
        raise InputError(
            f"too large to solve exactly: a day has about 10^{math.log10(most):.0f} outcomes"
        )
    at_least = np.cumsum(demand[::-1])[::-1]
    excess = expected_excess(demand)
    day = kernels.Day(
        model=model.params(),
        probabilities=constant(demand),
        waiting=constant(_waiting(model, stocks)),
        unserved=constant(excess / np.where(at_least > 0, at_least, 1)),
        sold=zeros(model.stores),
        specials=zeros((2, specials)),
    )
    return Closure(kernels.outcomes, day), most


class Form(ExactForm):
    model: "Retailer"

    def controls(self, options: Options) -> Policy:
        require_room(self.model, options)
        return every_control(self.model)

    def outcomes(self) -> tuple[Closure, int]:
        return outcomes(self.model)
