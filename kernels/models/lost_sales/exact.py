"""A Bellman backup for lost sales that stores no outcomes.

Values fill a box whose first axis, the stock on hand, varies fastest. With s on hand, q due
tomorrow and t = s + q, the mean of tomorrow's value J(max(s - demand, 0) + q) obeys

    U(t, q) = U(t, q + 1) + P(demand >= t - q) (J(q) - J(q + 1)),   U(t, t) = J(t),

so a post-decision state costs one multiplication, however many demands there are.
"""

import numpy as np

from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Ints, Ints32
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.simd import load, minimum, store, where
from fastndp_kernels.lowlevel.structs import Struct

LANES = 8


class Grid(Struct):
    """A column holds the states that differ only in the stock on hand."""

    orders: int  # how many sizes an order can have
    rooms: Ints  # the most stock on hand in each column
    at_least: Floats  # at LANES + n: P(demand >= n), but 0 for n <= 0
    costs: Floats  # by stock on hand; a column's length, which is a multiple of LANES
    stocks: Floats  # 0, 1, 2, ...
    means: Floats2  # scratch: U, with a row for each q that an order can be
    gains: Floats  # scratch: LANES numbers


@inline
def _find_means(grid: Grid, discount: float, tomorrow: Floats, room: int) -> None:
    for first in range(0, room + 1, LANES):
        mean, top = load(tomorrow, first, LANES) * discount, min(first + LANES - 1, room)
        later = tomorrow[np.uint64(top)]
        for due in range(top, -1, -1):
            value = tomorrow[np.uint64(due)]
            mean += load(grid.at_least, LANES + first - due, LANES) * (discount * (value - later))
            later = value
            if due < grid.orders:
                store(grid.means, due * grid.means.shape[1] + first, mean)


@kernel
def back_up(
    grid: Grid, discount: float, values: Floats, out: Floats, choices: Ints32, first: int, last: int
) -> None:
    """Lower `out` by the candidates that lead to the columns from `first` to `last` - 1."""
    height, width = len(grid.costs), grid.means.shape[1]
    for column in range(first, last):
        room = grid.rooms[column]
        _find_means(grid, discount, values[column * height :], room)
        order, source = divmod(grid.orders * column, len(grid.rooms))
        for due in range(min(grid.orders, room + 1)):
            for stock in range(0, room - due + 1, LANES):
                state, mean = source * height + stock, due * width + due + stock
                least = load(out, state, LANES)
                score = load(grid.costs, stock, LANES) + load(grid.means, mean, LANES)
                score = where(load(grid.stocks, stock, LANES) < room - due + 1, score, least)
                store(out, state, minimum(score, least))
                if len(choices):
                    store(grid.gains, 0, least - score)
                    for lane in range(LANES):
                        if grid.gains[lane] > 0:
                            choices[state + lane] = order
            if len(grid.rooms) == 1:  # with a lead time of 1, the order is what is due tomorrow
                order += 1
            else:
                source += 1
