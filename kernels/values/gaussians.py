"""Gaussian radial basis functions.

A Gaussian factors over coordinates. Those that no control changes are summed once a decision,
the controlled ones once a row, and the action's factors come from a table: so a candidate costs
one dot product. Coordinates in which all centres agree, as interchangeable stores' do, are added
up first, and cost no more than one.

Scoring is in single precision and reports a margin of about ten times its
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
from fastndp_kernels.lowlevel.intrinsics import keep_rolled
from fastndp_kernels.lowlevel.simd import (
    copy,
    half_power,
    load,
    load_one,
    store,
    totals,
    widened,
)
from fastndp_kernels.lowlevel.structs import Struct

DOUBLE_LANES = 32
SINGLE_LANES = 64
_PART = 16  # lanes at a time, where a whole tile would not fit in the registers


class Gaussians(Struct):
    """Gaussian l is 2^-|x - centre l|², where x is post - origin in units of the width.

    The exponent is expanded: |x|² + offset l + Σ (a group's total of post - origin) × slope.
    Groups that all candidates share come first, then the others, and last any action slot.
    """

    count: int
    members: Ints  # the coordinates, group by group
    firsts: Ints  # each group's place among those; and one more
    fixed: int  # groups
    moving: int  # where the action slot's begins
    origin: Floats  # by group
    metric: Floats  # what a coordinate's square counts, by group
    offsets: Floats  # padded to whole tiles
    slopes: Floats3  # [tile, group, lane]
    single_offsets: Singles  # these leave the action out
    single_slopes: Singles3
    action_factors: Singles3  # [tile, action - first_action, lane], for whole actions
    first_action: float
    relative_error: float  # of a tile's score, to the length of its weights
    totals: Floats  # scratch, a group each
    row_totals: Singles2  # scratch: those for each row, then |x|²
    values: Floats  # scratch, padded to whole tiles
    weights: Singles  # likewise
    shared: Singles  # scratch: a tile's exponents over the fixed coordinates
    rows: Singles2  # scratch: a tile's weighted Gaussians for each row
    places: Ints32  # scratch: each candidate's line of action_factors


@inline
def _add_up(basis: Gaussians, post: Floats, first: int, last: int, amounts: Any) -> float:
    """Write these groups' totals. Returns their part of |x|²."""
    length, at = 0.0, load_one(basis.firsts, first)
    for group in range(first, last):
        origin, end = load_one(basis.origin, group), load_one(basis.firsts, group + 1)
        amount = squares = 0.0
        while True:
            keep_rolled()
            x = load_one(post, load_one(basis.members, at)) - origin
            amount, squares, at = amount + x, squares + x * x, at + 1
            if at == end:
                break
        amounts[np.uint64(group)] = amount
        length += squares * load_one(basis.metric, group)
    return length


@inline
def _evaluate(basis: Gaussians, post: Floats) -> None:
    amounts, values = basis.totals, basis.values
    length = _add_up(basis, post, 0, len(amounts), amounts)
    for tile in range(len(basis.slopes)):
        slopes = basis.slopes[tile]
        exponent = load(basis.offsets, tile * DOUBLE_LANES, DOUBLE_LANES)
        for group in range(len(amounts)):
            keep_rolled()
            exponent += load_one(amounts, group) * load(slopes, group * DOUBLE_LANES, DOUBLE_LANES)
        store(values, tile * DOUBLE_LANES, exponent)
    for at in range(0, len(values), _PART):
        store(values, at, half_power(load(values, at, _PART) + length))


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
def _add_up_rows(basis: Gaussians, menu: Menu) -> None:
    shared = _add_up(basis, menu.posts[0], 0, basis.fixed, basis.row_totals[0])
    for row in range(menu.rows):
        amounts = basis.row_totals[np.uint64(row)]
        own = _add_up(basis, menu.posts[np.uint64(row)], basis.fixed, basis.moving, amounts)
        amounts[np.uint64(basis.moving)] = shared + own


@inline
def _exponents(slopes: Singles2, amounts: Singles, first: int, last: int, start: Any) -> Any:
    for group in range(first, last):
        keep_rolled()
        start += load_one(amounts, group) * load(slopes, group * SINGLE_LANES, SINGLE_LANES)
    return start


@inline
def _weigh_rows(basis: Gaussians, menu: Menu, tile: int) -> None:
    slopes, rows, first = basis.single_slopes[tile], basis.rows, tile * SINGLE_LANES
    offsets = load(basis.single_offsets, first, SINGLE_LANES)
    store(basis.shared, 0, _exponents(slopes, basis.row_totals[0], 0, basis.fixed, offsets))
    for row in range(menu.rows):
        amounts = basis.row_totals[np.uint64(row)]
        start = load(basis.shared, 0, SINGLE_LANES) + load_one(amounts, basis.moving)
        store(
            rows, row * SINGLE_LANES, _exponents(slopes, amounts, basis.fixed, basis.moving, start)
        )
    for at in range(0, menu.rows * SINGLE_LANES, _PART):
        weights = load(basis.weights, first + (at & (SINGLE_LANES - 1)), _PART)
        store(rows, at, weights * half_power(load(rows, at, _PART)))


@inline
def _terms(basis: Gaussians, menu: Menu, factors: Singles2, index: int) -> Any:
    index = min(index, menu.count - 1)
    row = load(basis.rows, load_one(menu.row_of, index) * SINGLE_LANES, SINGLE_LANES)
    return row * load(factors, np.int64(load_one(basis.places, index)) * SINGLE_LANES, SINGLE_LANES)


@inline
def _add_products(basis: Gaussians, menu: Menu, factors: Singles2) -> None:
    """Four candidates at a time, with no branch on their rows."""
    for at in range(0, menu.count, 4):
        a, b = _terms(basis, menu, factors, at), _terms(basis, menu, factors, at + 1)
        c, d = _terms(basis, menu, factors, at + 2), _terms(basis, menu, factors, at + 3)
        store(menu.scores, at, load(menu.scores, at, 4) + widened(totals(a, b, c, d)))


@kernel
def score(basis: Gaussians, menu: Menu, weights: Floats) -> float:
    # Without an action slot the places stay 0, and the table is one line of ones.
    if menu.action_slot >= 0 and not _find_places(basis, menu):
        _score_one_by_one(basis, menu, weights)
        return 0.0
    singles = basis.weights
    squares = 0.0
    for at in range(basis.count):
        singles[at] = weights[at]
        squares += weights[at] ** 2
    _add_up_rows(basis, menu)
    for tile in range(len(basis.single_slopes)):
        _weigh_rows(basis, menu, tile)
        _add_products(basis, menu, basis.action_factors[tile])
    return basis.relative_error * math.sqrt(squares * len(basis.single_slopes))
