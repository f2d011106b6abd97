"""A Bellman backup for lost sales that stores no outcomes.

Values fill a box whose first axis, the stock on hand, varies fastest. With s on hand, q due
tomorrow and t = s + q, the mean of tomorrow's value J(max(s - demand, 0) + q) obeys

    U(t, q) = U(t, q + 1) + P(demand >= t - q) (J(q) - J(q + 1)),   U(t, t) = J(t),

so a post-decision state costs one multiplication, however many demands there are.
"""

import numpy as np

from fastndp_kernels.arrays import Floats, Ints, Ints32
from fastndp_kernels.compiler import kernel
from fastndp_kernels.models import lost_sales
from fastndp_kernels.outcomes import Outcomes
from fastndp_kernels.structs import Struct


class Line(Struct):
    """A column holds the states that differ only in the stock on hand."""

    orders: int  # how many sizes an order can have
    rooms: Ints  # the most stock on hand in each column
    at_least: Floats  # P(demand >= n)
    costs: Floats  # by stock on hand
    means: Floats  # scratch: U, by t


@kernel
def back_up(
    line: Line, discount: float, values: Floats, out: Floats, choices: Ints32, first: int, last: int
) -> None:
    """Lower `out` by the candidates that lead to the columns from `first` to `last` - 1."""
    height, columns, means = len(line.costs), len(line.rooms), line.means
    for column in range(first, last):
        room, tomorrow = line.rooms[column], values[column * height :]
        for due in range(room, -1, -1):
            change = discount * (tomorrow[due] - tomorrow[min(due + 1, room)])
            means[due] = discount * tomorrow[due]
            for stock in range(1, room - due + 1):
                means[np.uint64(due + stock)] += line.at_least[np.uint64(stock)] * change
            if due >= line.orders:
                continue
            order, source = divmod(due + line.orders * column, columns)
            for stock in range(room - due + 1):
                state = np.uint64(source * height + stock)
                score = line.costs[np.uint64(stock)] + means[np.uint64(due + stock)]
                if len(choices) and score < out[state]:
                    choices[state] = order
                out[state] = score if score < out[state] else out[state]


@kernel
def outcomes(model: lost_sales.LostSales, post: Floats, listed: Outcomes) -> None:
    """For any stock, given a table of costs that reaches past the largest demand."""
    spare = max(post[0] - (len(model.expected_cost) - 1), 0.0)
    post[0] -= spare
    lost_sales.outcomes(model, post, listed)
    post[0] += spare
    for index in range(listed.count):
        listed.states[index, 0] += spare
        listed.costs[index] += model.holding_cost * spare
