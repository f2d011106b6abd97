"""The paper's loop in plain Numba, laid out for the vectoriser; repeated candidates skipped."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from bench.baselines.paper_numpy import DELTA, DISCOUNT, TRACE_DECAY
from fastndp import Retailer

_compiled = njit(fastmath=True, error_model="numpy")


class _Keys(NamedTuple):
    stores: int
    warehouse_delay: int
    store_delay: int
    production_capacity: int
    wait_probability: float
    special_delivery_cost: float
    shortage_cost: float
    warehouse_storage_cost: float
    store_storage_cost: float
    demand_mean: float
    demand_std: float
    warehouse_levels: tuple[int, ...]
    store_levels: tuple[int, ...]


@_compiled
def _ship(keys: _Keys, state: np.ndarray, level: float, post: np.ndarray) -> float:
    first, slots = keys.warehouse_delay + 1, keys.store_delay + 1
    while True:
        needed = short = 0.0
        for at in range(first, len(state), slots):
            gap = level
            for due in range(slots - 1):
                gap -= state[at + due]
            post[at + slots - 1] = gap
            needed += max(gap, 0.0)
            short += gap > 0
        if needed <= state[0]:
            break
        level -= math.ceil((needed - state[0]) / short)
    return needed


@_compiled
def _choose(
    keys: _Keys,
    centres: np.ndarray,
    weights: np.ndarray,
    scale: float,
    state: np.ndarray,
    best_post: np.ndarray,
    phi: np.ndarray,
) -> int:
    post, values = state.copy(), np.empty(centres.shape[1])
    order, slots = keys.warehouse_delay, keys.store_delay + 1
    least, last_shipped, listed = 1e300, -1.0, 0
    for level in keys.store_levels:
        wanted = 0.0
        for at in range(order + 1, len(state), slots):
            wanted += max(level - state[at : at + slots].sum(), 0.0)
        shipped = min(wanted, state[0])
        if shipped == last_shipped:
            continue
        spare, last_shipped = shipped - _ship(keys, state, float(level), post), shipped
        for at in range(order + slots, len(state), slots):
            extra = spare > 0 and post[at] >= 0
            post[at] = max(post[at], 0.0) + extra
            spare -= extra
        post[0] = state[0] - shipped
        position, last_order = post[:order].sum(), -1.0
        for up_to in keys.warehouse_levels:
            post[order] = min(keys.production_capacity, max(0.0, up_to - position))
            if post[order] == last_order:
                continue
            last_order = post[order]
            listed += 1
            values[:] = 0.0
            for j in range(len(post)):
                coordinate, row = post[j], centres[j]
                for k in range(len(values)):
                    values[k] += (coordinate - row[k]) ** 2
            score = 0.0
            for k in range(1, len(values)):
                values[k] = math.exp(-scale * values[k])
                score += values[k] * weights[k]
            if score < least:
                least = score
                for j in range(len(post)):
                    best_post[j] = post[j]
                for k in range(1, len(values)):
                    phi[k] = values[k]
    phi[0] = 1.0
    return listed


@_compiled
def _update(learnt: Any, phi: np.ndarray, cost: float, phi_next: np.ndarray) -> None:
    weights, a, b, inverse, trace, residual, gain = learnt
    for i in range(len(phi)):
        z = trace[i] = DISCOUNT * TRACE_DECAY * trace[i] + phi[i]
        row, total = a[i], b[i]
        for j in range(len(phi)):
            total += row[j] * weights[j]
            row[j] += z * (DISCOUNT * phi_next[j] - phi[j])
        residual[i] = total
        b[i] += z * cost
    denominator = 1.0
    for i in range(len(phi)):
        row, product, move = inverse[i], 0.0, 0.0
        for j in range(len(phi)):
            product += row[j] * phi[j]
            move += row[j] * residual[j]
        gain[i] = product
        denominator += product * phi[i]
        weights[i] += move
    for i in range(len(phi)):
        row, share = inverse[i], gain[i] / denominator
        for j in range(len(phi)):
            row[j] -= share * gain[j]


@_compiled
def _move_on(state: np.ndarray, first: int, delay: int) -> float:
    state[first] += state[first + 1]
    for at in range(first + 1, first + delay):
        state[at] = state[at + 1]
    state[first + delay] = 0.0
    return state[first]


@_compiled
def _day(keys: _Keys, state: np.ndarray, rng: np.random.Generator) -> float:
    unserved = stored = 0.0
    for at in range(keys.warehouse_delay + 1, len(state), keys.store_delay + 1):
        demand = max(0.0, np.rint(rng.normal(keys.demand_mean, keys.demand_std)))
        sold = min(demand, state[at])
        unserved += demand - sold
        state[at] -= sold
        stored += _move_on(state, at, keys.store_delay)
    waiting = 0
    for _ in range(int(unserved)):
        waiting += rng.random() < keys.wait_probability
    special = min(waiting, state[0])
    state[0] -= special
    return (
        keys.warehouse_storage_cost * _move_on(state, 0, keys.warehouse_delay)
        + keys.store_storage_cost * stored
        + keys.special_delivery_cost * special
        + keys.shortage_cost * (unserved - special)
    )


@_compiled
def _advance(
    basis: Any, learnt: Any, state: np.ndarray, rng: np.random.Generator, transitions: int
) -> int:
    keys, centres, weights, scale = basis
    post, phi, phi_next = state.copy(), weights.copy(), weights.copy()
    cost, listed = 0.0, 0
    for time in range(transitions):
        listed += _choose(keys, centres, weights, scale, state, post, phi_next)
        if time:
            _update(learnt, phi, cost, phi_next)
        phi, phi_next = phi_next, phi
        for j in range(len(state)):
            state[j] = post[j]
        cost = _day(keys, state, rng)
    return listed


class Loop:
    """As `paper_numpy.Loop`."""

    def __init__(
        self, model: Retailer, centres: np.ndarray, width: float, weights: np.ndarray
    ) -> None:
        size, self.weights = len(weights), weights.copy()
        keys = _Keys(*(getattr(model, name) for name in _Keys._fields))
        padded = np.ascontiguousarray(np.vstack([centres[0], centres]).T)  # lane 0 is the constant
        self.basis = (keys, padded, self.weights, 1 / (2 * width**2))
        b, trace, residual, gain = np.zeros((4, size))
        a, inverse = np.zeros((size, size)), DELTA * np.eye(size)
        self.learnt = (self.weights, a, b, inverse, trace, residual, gain)
        self.state, self.rng = np.zeros(model.state_size), np.random.default_rng(1)
        self.listed = self.time = 0

    def choose(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        post, phi = state.copy(), self.weights.copy()
        _choose(*self.basis, state, post, phi)
        return post, phi

    def update(self, phi: np.ndarray, cost: float, phi_next: np.ndarray) -> None:
        _update(self.learnt, phi, cost, phi_next)

    def advance(self, transitions: int) -> None:
        self.listed += _advance(self.basis, self.learnt, self.state, self.rng, transitions)
        self.time += transitions
