"""The peers' side of bench/exact.py: matrices built by compiled code, and each peer's solver.

The matrices cover the same states and candidates that fastndp searches, with next states
numbered by arithmetic.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from scipy.sparse import csr_matrix

from fastndp import LostSales, Machines


@dataclass(frozen=True)
class Pairs:
    """A row for each state and action, sorted by state. State 0 is the start."""

    costs: np.ndarray
    transitions: csr_matrix
    states: np.ndarray
    actions: np.ndarray


def _built(fill: Callable[..., tuple[int, int]], size: int, *data: Any) -> Pairs:
    """A first pass with no room counts the rows and entries; the second writes them."""

    def arrays(rows: int, entries: int) -> tuple[np.ndarray, ...]:
        wholes = (np.zeros(count, np.int32) for count in (rows, rows, rows + 1, entries))
        return np.empty(rows), np.empty(entries), *wholes

    made = arrays(*fill(*data, *arrays(0, 0)))
    fill(*data, *made)
    costs, chances, states, actions, firsts, columns = made
    return Pairs(costs, csr_matrix((chances, columns, firsts), (len(costs), size)), states, actions)


@numba.njit
def _fill_lost_sales(
    rooms: Any, bases: Any, orders: int, demand: Any, day_costs: Any,
    costs: Any, chances: Any, states: Any, actions: Any, firsts: Any, columns: Any,
) -> tuple[int, int]:  # fmt: skip
    rows = entries = 0
    for pipeline in range(len(rooms)):
        due, later = pipeline % orders, pipeline // orders
        for stock in range(rooms[pipeline] + 1):
            for order in range(min(orders, rooms[pipeline] - stock + 1)):
                if len(costs):
                    emptied, rest = bases[later + order * (len(rooms) // orders)] + due, 1.0
                    for sold in range(stock):
                        columns[entries + sold] = emptied + stock - sold
                        chances[entries + sold] = demand[sold]
                        rest -= demand[sold]
                    columns[entries + stock], chances[entries + stock] = emptied, max(rest, 0.0)
                    costs[rows], actions[rows] = day_costs[stock], order
                    states[rows], firsts[rows + 1] = bases[pipeline] + stock, entries + stock + 1
                rows, entries = rows + 1, entries + stock + 1
    return rows, entries


def lost_sales_pairs(model: LostSales) -> Pairs:
    orders, limit = model.order_limit + 1, model.position_limit
    rooms = limit - np.indices([orders] * (model.lead_time - 1)).sum(axis=0).ravel()
    bases = np.concatenate([[0], np.cumsum(np.maximum(rooms + 1, 0))])
    demand, costs = model.demand_probabilities, model.expected_costs(np.arange(limit + 1))
    return _built(_fill_lost_sales, bases[-1], rooms, bases, orders, demand, costs)


@numba.njit
def _fill_machines(
    size: int, buffer: int, odds: Any, demand: float, holding: float, shortage: float,
    costs: Any, chances: Any, states: Any, actions: Any, firsts: Any, columns: Any,
) -> tuple[int, int]:  # fmt: skip
    """The flags in a state's number mark the machines that are down."""
    rows = entries = 0
    flags, strides = 1 << size, (buffer + 1) ** np.arange(size)
    law = np.empty(flags)
    for number in range((buffer + 1) ** size):
        stocks = number // strides % (buffer + 1)
        fed = 1 + np.sum((stocks[:-1] > 0) << np.arange(1, size))
        full, held = np.sum((stocks == buffer) << np.arange(size)), stocks.sum()
        for down in range(flags):
            action = 0
            for works in range(flags):
                if works & (down | ~fed) or works & full & ~(works >> 1):
                    continue
                sells = int(stocks[-1] + (works >> (size - 1)) > 0)
                if len(costs):
                    after, law[0] = number, 1.0
                    for i in range(size):
                        after += strides[i] * ((works >> i & 1) - (works >> (i + 1) & 1))
                        up = odds[0] if down >> i & 1 else odds[1 + (works >> i & 1)]
                        for j in range(1 << i):
                            law[j + (1 << i)], law[j] = law[j] * (1 - up), law[j] * up
                    for sold in range(sells + 1):
                        share = (demand if sold else 1 - demand) if sells else 1.0
                        first, at = (after - sold * strides[-1]) << size, entries + sold * flags
                        for j in range(flags):
                            columns[at + j], chances[at + j] = first + j, share * law[j]
                    left = held + (works & 1) - demand * sells
                    costs[rows] = holding * left + shortage * demand * (1 - sells)
                    states[rows], actions[rows] = (number << size) + down, action
                    firsts[rows + 1] = entries + (sells + 1) * flags
                rows, entries, action = rows + 1, entries + (sells + 1) * flags, action + 1
    return rows, entries


def machines_pairs(model: Machines) -> Pairs:
    odds = np.array([model.repair, 1 - model.failure_idle, 1 - model.failure_working])
    data = (odds, model.demand_probability, model.holding_cost, model.shortage_cost)
    size = (2 * model.buffer + 2) ** model.machines
    return _built(_fill_machines, size, model.machines, model.buffer, *data)


def quantecon_solver(pairs: Pairs, discount: float, error: float) -> Callable[[], float]:
    """Modified policy iteration, QuantEcon's fastest here. Its values are within epsilon / 2."""
    from quantecon.markov import DiscreteDP

    def solve() -> float:
        problem = DiscreteDP(-pairs.costs, pairs.transitions, discount, pairs.states, pairs.actions)
        return -float(problem.solve("mpi", epsilon=2 * error, max_iter=10**6).v[0])

    return solve


def mdpsolver_solver(pairs: Pairs, discount: float, error: float) -> Callable[[], float]:
    """It takes nested lists only. They are made here, so that making them is not timed."""
    import mdpsolver

    matrix = pairs.transitions
    firsts = np.searchsorted(pairs.states, np.arange(matrix.shape[1] + 1))

    def grouped(items: list[Any], edges: np.ndarray) -> list[Any]:
        return [items[first:last] for first, last in itertools.pairwise(edges)]

    rewards = grouped((-pairs.costs).tolist(), firsts)
    chances, columns = (
        grouped(grouped(each.tolist(), matrix.indptr), firsts)
        for each in (matrix.data, matrix.indices)
    )

    def solve() -> float:
        problem = mdpsolver.model()
        problem.mdp(discount, rewards, tranMatProbs=chances, tranMatColumns=columns)
        problem.solve(tolerance=2 * error, parallel=False)
        return -float(problem.getValue(0))

    return solve
