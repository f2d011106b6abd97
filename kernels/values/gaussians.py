"""Gaussian radial basis functions.

A Gaussian factors over coordinates. Those that no control changes are summed once a decision,
the controlled ones once a row, and the action's factors come from a table: so a candidate costs
one dot product. Scoring is in single precision and reports a margin of about ten times its
largest error. The loop settles ties within that margin in double precision.
"""

import math
from typing import Any

import numpy as np

from fastndp_kernels.engine.menu import Menu, take
from fastndp_kernels.lowlevel.arrays import (
    Floats,
    Floats3,
    Ints,
    Ints32,
    Singles,
    Singles2,
    Singles3,
    dot,
)
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.simd import copy, half_power, load, load_one, store, total
from fastndp_kernels.lowlevel.structs import Struct

DOUBLE_LANES = 32
SINGLE_LANES = 64
_PART = 16  # lanes at a time, where a whole tile would not fit in the registers


class Gaussians(Struct):
    """Gaussian l is 2^-(scale |x - centre l|²), where x = post - origin.

    The exponent is expanded: scale |x|² + offset l + x · slopes l.
    """

    count: int
    origin: Floats
    scale: float
    metric: Floats  # what each coordinate's square counts
    offsets: Floats  # padded to whole tiles
    slopes: Floats3  # [tile, coordinate, lane]
    single_offsets: Singles  # these leave the action out
    single_slopes: Singles3
    action_factors: Singles3  # [tile, action - first_action, lane], for whole actions
    first_action: float
    fixed: Ints  # coordinates that all candidates share
    moving: Ints  # the others, but for the action slot
    relative_error: float  # of a tile's score, to the length of its weights
    values: Floats  # scratch, padded to whole tiles
    weights: Singles  # likewise
    shared: Singles  # scratch: a tile's exponents over the fixed coordinates
    rows: Singles2  # scratch: a tile's weighted Gaussians for each row
    places: Ints32  # scratch: each candidate's line of action_factors


@inline
def _evaluate(basis: Gaussians, post: Floats) -> None:
    origin, values = basis.origin, basis.values
    length = 0.0
    for tile in range(len(basis.slopes)):
        slopes, length = basis.slopes[tile], 0.0
        exponent = load(basis.offsets, tile * DOUBLE_LANES, DOUBLE_LANES)
        for j in range(len(origin)):
            x = load_one(post, j) - load_one(origin, j)
            length += x * x * load_one(basis.metric, j)
            exponent += x * load(slopes, j * DOUBLE_LANES, DOUBLE_LANES)
        store(values, tile * DOUBLE_LANES, exponent)
    for at in range(0, len(values), _PART):
        store(values, at, half_power(load(values, at, _PART) + basis.scale * length))


@kernel
def encode(basis: Gaussians, post: Floats, phi: Floats) -> None:
    _evaluate(basis, post)
    copy(basis.values[: basis.count], phi)


@kernel
def _score_one_by_one(basis: Gaussians, menu: Menu, weights: Floats) -> None:
    for index in range(menu.count):
        take(menu, index)
        _evaluate(basis, menu.post)
        menu.scores[index] += dot(basis.values[: basis.count], weights)


@inline
def _find_places(basis: Gaussians, menu: Menu) -> bool:
    """False if an action is fractional, or beyond the table."""
    actions, places, found = menu.actions, basis.places, True
    first, last = basis.first_action, basis.action_factors.shape[1] - 1.0
    for index in range(menu.count):
        wanted = actions[index] - first
        place = np.int32(min(max(wanted, 0.0), last))
        places[index] = place
        found &= place == wanted
    return found


@inline
def _exponents(basis: Gaussians, slopes: Singles2, which: Ints, post: Floats, start: Any) -> Any:
    length = np.float32(0)
    for at in range(len(which)):
        j = load_one(which, at)
        x = np.float32(load_one(post, j) - load_one(basis.origin, j))
        length += x * x * np.float32(load_one(basis.metric, j))
        start += x * load(slopes, j * SINGLE_LANES, SINGLE_LANES)
    return start + np.float32(basis.scale) * length


@inline
def _weigh_rows(basis: Gaussians, menu: Menu, tile: int) -> None:
    slopes, rows, first = basis.single_slopes[tile], basis.rows, tile * SINGLE_LANES
    offsets = load(basis.single_offsets, first, SINGLE_LANES)
    store(basis.shared, 0, _exponents(basis, slopes, basis.fixed, menu.posts[0], offsets))
    for row in range(menu.rows):
        shared = load(basis.shared, 0, SINGLE_LANES)
        exponents = _exponents(basis, slopes, basis.moving, menu.posts[row], shared)
        store(rows, row * SINGLE_LANES, exponents)
    for at in range(0, menu.rows * SINGLE_LANES, _PART):
        weights = load(basis.weights, first + (at & (SINGLE_LANES - 1)), _PART)
        store(rows, at, weights * half_power(load(rows, at, _PART)))


@kernel
def score(basis: Gaussians, menu: Menu, weights: Floats) -> float:
    # Without an action slot the places stay 0, and the table is one line of ones.
    if menu.action_slot >= 0 and not _find_places(basis, menu):
        _score_one_by_one(basis, menu, weights)
        return 0.0
    singles, rows, scores = basis.weights, basis.rows, menu.scores
    squares = 0.0
    for at in range(basis.count):
        singles[at] = weights[at]
        squares += weights[at] ** 2
    for tile in range(len(basis.single_slopes)):
        _weigh_rows(basis, menu, tile)
        factors = basis.action_factors[tile]
        for index in range(menu.count):
            row = load_one(menu.row_of, index) * SINGLE_LANES
            line = np.int64(load_one(basis.places, index)) * SINGLE_LANES
            value = load(rows, row, 8) * load(factors, line, 8)
            for at in range(8, SINGLE_LANES, 8):
                value += load(rows, row + at, 8) * load(factors, line + at, 8)
            scores[index] += total(value)
    return basis.relative_error * math.sqrt(squares * len(basis.single_slopes))
