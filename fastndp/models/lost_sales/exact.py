"""Lost sales on a box of states, with no outcomes stored."""

from typing import TYPE_CHECKING

import numpy as np

from fastndp.exact.form import ExactForm
from fastndp.exact.grid import Grid
from fastndp.exact.listing import Rules
from fastndp.exact.options import Options
from fastndp.exact.process import BYTES_A_STATE
from fastndp.exact.spaces import BoxSpace
from fastndp_kernels.lowlevel.arrays import constant, round_up, zeros
from fastndp_kernels.models.lost_sales import exact as kernels

if TYPE_CHECKING:
    from fastndp.models.lost_sales.model import LostSales


def _grid(model: "LostSales", options: Options) -> Grid:
    lanes, orders, dues = kernels.LANES, model.order_limit + 1, model.lead_time - 1
    height = round_up(model.position_limit + 1, lanes)
    size = height * orders**dues
    options.require_room(size, size * BYTES_A_STATE + 8 * orders * height, "a box of ")
    rooms = np.array([model.position_limit])
    for _ in range(dues):
        rooms = np.subtract.outer(rooms, np.arange(orders)).ravel()
    at_least = np.cumsum(np.pad(model.demand_probabilities, (0, height))[::-1])[::-1]
    data = kernels.Grid(
        orders=orders,
        rooms=rooms,
        at_least=constant(np.pad(at_least[1:], (lanes + 1, 0))),
        costs=constant(model.expected_costs(np.arange(height))),
        stocks=constant(np.arange(height)),
        means=zeros((orders, height + lanes)),
        gains=zeros(lanes),
    )
    space = BoxSpace(
        [height] + [orders] * dues,
        [1] + [height * orders**due for due in range(dues)],
        model.position_limit,
        (np.arange(height) <= rooms[:, None]).ravel(),
    )
    return Grid(space, kernels.back_up, data, len(rooms), height**2)


class Form(ExactForm):
    model: "LostSales"

    def process(self, rules: Rules, options: Options) -> Grid | None:
        if rules.follows:
            return None
        grid = _grid(self.model, options)  # refuses what listing could not hold either
        return grid if options.method in ("auto", "value") else None
