"""Gaussian radial basis functions.

A Gaussian factors over coordinates. Those that no control changes are summed once a decision,
the controlled ones once a row, and the action's factors come from a table: so a candidate costs
one dot product. Scoring is in single precision and reports its error, and the loop settles near
ties in double precision, so the choice is that of a double-precision scorer.
"""

from typing import Any

import numpy as np

from fastndp_kernels.arrays import Floats, Floats3, Ints, Singles, Singles3
from fastndp_kernels.compiler import inline, kernel
from fastndp_kernels.menu import Menu
from fastndp_kernels.simd import copy, half_power, load, maximum, narrow, splat, store, total
from fastndp_kernels.structs import Struct

DOUBLE_LANES = 32
SINGLE_LANES = 64


class Gaussians(Struct):
    """Gaussian l is 2^-|x - centre l|², where x = (post - origin) * scale."""

    count: int
    origin: Floats
    scale: Floats
    centres: Floats3  # [tile, coordinate, lane]
    single_centres: Singles3  # likewise
    action_factors: Singles3  # [tile, action - first_action, lane], for whole actions
    first_action: float
    fixed: Ints  # coordinates that all candidates share
    moving: Ints  # the others, but for the action slot
    relative_error: float
    values: Floats  # scratch, padded to whole tiles
    weights: Floats  # likewise


@kernel
def encode(basis: Gaussians, post: Floats, phi: Floats) -> None:
    centres, origin, scale = basis.centres, basis.origin, basis.scale
    for tile in range(len(centres)):
        own, distance = centres[tile], splat(0.0, DOUBLE_LANES)
        for j in range(len(origin)):
            gap = load(own, j * DOUBLE_LANES, DOUBLE_LANES) - (post[j] - origin[j]) * scale[j]
            distance += gap * gap
        store(basis.values, tile * DOUBLE_LANES, half_power(distance))
    copy(basis.values[: basis.count], phi)


@inline
def _squared_gap(basis: Gaussians, centres: Singles, j: int, value: float) -> Any:
    at = np.uint64(j)
    x = (value - basis.origin[at]) * basis.scale[at]
    gap = load(centres, j * SINGLE_LANES, SINGLE_LANES) - x
    return gap * gap


@inline
def _distance(
    basis: Gaussians, centres: Singles, coordinates: Ints, post: Floats, start: Any
) -> Any:
    for j in coordinates:
        start += _squared_gap(basis, centres, j, post[np.uint64(j)])
    return start


@kernel
def score(basis: Gaussians, menu: Menu, weights: Floats) -> float:
    copy(weights[: basis.count], basis.weights)
    scores, actions, firsts, slot = menu.scores, menu.actions, menu.firsts, menu.action_slot
    zero, size = splat(np.float32(0), SINGLE_LANES), 0.0
    first_action, known = basis.first_action, basis.action_factors.shape[1]
    for tile in range(len(basis.single_centres)):
        centres, factors = basis.single_centres[tile], basis.action_factors[tile]
        own = narrow(load(basis.weights, tile * SINGLE_LANES, SINGLE_LANES))
        shared = _distance(basis, centres, basis.fixed, menu.posts[0], zero)
        size += total(maximum(own, 0.0 - own))
        for row in range(menu.rows):
            weighted = own * half_power(
                _distance(basis, centres, basis.moving, menu.posts[row], shared)
            )
            for index in range(np.uint64(firsts[row]), np.uint64(firsts[row + 1])):
                place = actions[index] - first_action
                if slot < 0:
                    value = total(weighted)
                elif place >= 0 and place < known and int(place) == place:
                    value = total(weighted * load(factors, int(place) * SINGLE_LANES, SINGLE_LANES))
                else:
                    value = total(
                        weighted * half_power(_squared_gap(basis, centres, slot, actions[index]))
                    )
                scores[index] += value
    return basis.relative_error * size
