"""Built-in models whose expectation step is fused with the choice, so that nothing is listed."""

from collections.abc import Callable

import numpy as np

from fastndp.exact.options import Options
from fastndp.exact.process import BYTES_A_STATE, WORK_A_CALL, Process
from fastndp.exact.spaces import BoxSpace
from fastndp.models.lost_sales.model import LostSales
from fastndp.models.machines.model import Machines
from fastndp_kernels.lowlevel.arrays import Floats, Ints32, constant, round_up, zeros
from fastndp_kernels.lowlevel.structs import Struct
from fastndp_kernels.models.lost_sales import exact as lost_sales
from fastndp_kernels.models.machines import exact as machines

_NO_CHOICES = np.empty(0, np.int32)


class Grid(Process):
    """`kernel` offers the candidates of some blocks of the box to the states that have them."""

    ends = False
    by_action = True

    def __init__(
        self, space: BoxSpace, kernel: Callable[..., None], data: Struct, blocks: int, work: int
    ) -> None:
        self.space, self.size = space, space.size
        self._kernel, self._data, self._blocks = kernel, data, blocks
        self._blocks_a_call = max(WORK_A_CALL // work, 1)

    def _sweep(self, values: Floats, discount: float, out: Floats, choices: Ints32) -> None:
        out.fill(np.inf)
        for first in range(0, self._blocks, self._blocks_a_call):
            last = min(first + self._blocks_a_call, self._blocks)
            self._kernel(self._data, discount, values, out, choices, first, last)

    def back_up(self, values: Floats, discount: float, out: Floats) -> None:
        self._sweep(values, discount, out, _NO_CHOICES)
        members = self.space.members()
        if not isinstance(members, slice):  # copies of a true state leave the bounds as they are
            np.putmask(out, ~members, out[0])

    def choose_greedily(self, values: Floats, discount: float) -> None:
        self.choices = np.zeros(self.size, np.int32)
        self._sweep(values, discount, np.empty(self.size), self.choices)


def lost_sales_grid(model: LostSales, options: Options) -> Grid:
    lanes, orders, dues = lost_sales.LANES, model.order_limit + 1, model.lead_time - 1
    height = round_up(model.position_limit + 1, lanes)
    size = height * orders**dues
    options.require_room(size, size * BYTES_A_STATE + 8 * orders * height, "a box of ")
    rooms = np.array([model.position_limit])
    for _ in range(dues):
        rooms = np.subtract.outer(rooms, np.arange(orders)).ravel()
    at_least = np.cumsum(np.pad(model.demand_probabilities, (0, height))[::-1])[::-1]
    line = lost_sales.Grid(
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
    return Grid(space, lost_sales.back_up, line, len(rooms), height**2)


def machines_grid(model: Machines, options: Options) -> Grid:
    count, levels = model.machines, model.buffer + 1
    size = (2 * levels) ** count
    options.require_room(size, size * BYTES_A_STATE)
    strides = [levels**i << count for i in range(count)]
    line = machines.Grid(
        model=model.params(),
        strides=constant(strides, np.int64),
        means=zeros((count + 1, 2**count)),
        sizes=zeros(count + 1, np.int64),
        sources=zeros(count + 1, np.int64),
    )
    space = BoxSpace([levels] * count + [2] * count, strides + [2**i for i in range(count)])
    return Grid(space, machines.back_up, line, levels**count, 3**count)
