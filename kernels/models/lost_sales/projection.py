"""Lost sales: features of the stock that will be left when today's order arrives.

No order changes the costs before its arrival, so what matters is the distribution of that
stock. It is carried forward day by day on a grid of `BINS` points.
"""

import math
from typing import Any

import numpy as np

from fastndp_kernels.engine.menu import Menu
from fastndp_kernels.engine.streams import Stream
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Ints, Singles, Singles2
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.simd import load, load_one, splat, store, total
from fastndp_kernels.lowlevel.structs import Struct
from fastndp_kernels.models.lost_sales import dynamics as lost_sales
from fastndp_kernels.values import polynomial

BINS = 32
VARIABLES = 6


class Projection(Struct):
    model: lost_sales.LostSales
    polynomial: polynomial.Polynomial
    grid: Ints
    points: Singles  # the same
    leftovers: Singles2  # row i: the distribution of what a day that opens with i leaves
    arrival_costs: Singles2  # row a: a day's mean cost when a arrives, for each grid point left
    cost_unit: float  # of `arrival_costs`
    state: Floats  # the one that was projected last
    distribution: Singles
    summary: Floats2  # one row


@inline
def _row(table: Singles2, index: int) -> Any:
    return load(table, min(index, len(table) - 1) * BINS, BINS)


@inline
def _project(basis: Projection, post: Floats) -> None:
    """Scoring, encoding and the step all ask about the same state, so the answer is kept."""
    state, same = basis.state, True
    for j in range(len(state)):
        same &= state[j] == post[j]
        state[j] = post[j]
    if same:
        return
    distribution, grid, points = basis.distribution, basis.grid, load(basis.points, 0, BINS)
    before = now = _row(basis.leftovers, int(post[0]))
    for due in range(1, len(state)):
        store(distribution, 0, now)
        before, arriving = now, int(post[due])
        even = odd = splat(np.float32(0), BINS)
        for j in range(0, BINS, 2):
            even += load_one(distribution, j) * _row(basis.leftovers, load_one(grid, j) + arriving)
            odd += load_one(distribution, j + 1) * _row(
                basis.leftovers, load_one(grid, j + 1) + arriving
            )
        now = (even + odd + 1e-12) - 1e-12  # rounds away what would turn subnormal
    store(distribution, 0, now)
    mean, summary = total(now * points), basis.summary[0]
    summary[0] = mean
    summary[1] = math.sqrt(max(total(now * (points - mean) * (points - mean)), 0.0))
    summary[2] = distribution[0]
    summary[3] = total(before * points)
    summary[4] = post[len(state) - 1]


@inline
def _arrival_cost(basis: Projection, order: float) -> float:
    return total(load(basis.distribution, 0, BINS) * _row(basis.arrival_costs, int(order)))


@kernel
def describe(basis: Projection, post: Floats, out: Floats) -> None:
    """The leftover's mean, deviation and chance of 0; its mean a day sooner; the last orders."""
    _project(basis, post)
    basis.summary[0, VARIABLES - 1] = post[len(post) - 1]
    for j in range(VARIABLES):
        out[j] = basis.summary[0, j]


@kernel
def encode(basis: Projection, post: Floats, phi: Floats) -> None:
    describe(basis, post, basis.summary[0])
    phi[0] = _arrival_cost(basis, post[len(post) - 1])
    polynomial.encode(basis.polynomial, basis.summary[0], phi[1:])


@kernel
def score(basis: Projection, menu: Menu, weights: Floats) -> float:
    _project(basis, menu.posts[0])
    polynomial.score_row(basis.polynomial, basis.summary[0], menu, 0, weights[1:])
    for index in range(menu.count):
        menu.scores[index] += weights[0] * _arrival_cost(basis, menu.actions[index])
    return 0.0


@kernel
def step(basis: Projection, post: Floats, rng: Stream, state: Floats) -> tuple[float, bool]:
    """Charge now the mean cost of the order's day of arrival: the same average, less noise."""
    _project(basis, post)
    lost_sales.meet_demand(basis.model, post, rng, state)
    return basis.cost_unit * _arrival_cost(basis, post[len(post) - 1]), False
