"""Fit a network to sets of targets by Adam (Kingma and Ba, 2015).

A set's loss is the weighted squares of its errors about their mean, and `level` times those of the
mean.
"""

import math

import numpy as np

from fastndp_kernels.lowlevel.arrays import Ints, Singles, Singles2, dot, sum_of
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.simd import load, sqrt, store
from fastndp_kernels.lowlevel.structs import Struct
from fastndp_kernels.values.dense import LANES, ROWS
from fastndp_kernels.values.network import (
    Gradient,
    Network,
    backward,
    forward,
    matrix_at,
)

FIRST_DECAY, SECOND_DECAY = 0.9, 0.99
_LATER_RATE = 0.3  # of the first layer's: later units have many inputs, which all move alike
_TINY = 1e-24  # keeps an idle weight's moments clear of subnormal numbers, which are slow


class Adam(Struct):
    network: Network
    gradient: Gradient
    first: Singles  # moments
    second: Singles
    level: float
    batch: int  # rows, after which no further set is taken
    inputs: Singles2  # scratch, with room for one more set
    targets: Singles
    weights: Singles
    errors: Singles
    ends: Ints  # of the batch's sets
    steps: int = 0
    shift: float = 0.0  # the last batches' mean error, which an offset takes up


@kernel
def move(
    weights: Singles, slopes: Singles, firsts: Singles, seconds: Singles, rate: float, steps: int
) -> None:
    """Adam's step of this number, from 1. The arrays are padded to whole vectors."""
    pace = rate * (math.sqrt(1 - SECOND_DECAY**steps) / (1 - FIRST_DECAY**steps))
    for at in range(0, len(weights), LANES):
        slope = load(slopes, at, LANES)
        first = FIRST_DECAY * load(firsts, at, LANES) + (1 - FIRST_DECAY) * slope + _TINY
        second = SECOND_DECAY * load(seconds, at, LANES) + (1 - SECOND_DECAY) * slope * slope
        store(firsts, at, first)
        store(seconds, at, second + _TINY)
        store(weights, at, load(weights, at, LANES) - pace * first / (sqrt(second) + 1e-8))


@inline
def _move(adam: Adam, rate: float) -> None:
    adam.steps += 1
    weights, slopes, at = adam.network.weights, adam.gradient.values, matrix_at(adam.network, 0)
    move(weights[:at], slopes, adam.first, adam.second, _LATER_RATE * rate, adam.steps)
    move(weights[at:], slopes[at:], adam.first[at:], adam.second[at:], rate, adam.steps)


@inline
def _fit_batch(adam: Adam, sets: int, rate: float) -> None:
    rows, first = adam.ends[sets - 1], 0
    forward(adam.network, adam.inputs, rows, adam.errors)
    for row in range(rows):
        adam.errors[row] -= adam.targets[row]
    shift = dot(adam.weights[:rows], adam.errors) / sum_of(adam.weights[:rows])
    adam.shift += 0.1 * (shift - adam.shift)
    for row in range(rows):
        adam.errors[row] -= shift
    for end in adam.ends[:sets]:
        weights, errors = adam.weights[first:end], adam.errors[first:end]
        shared = np.float32((1 - adam.level) * dot(weights, errors) / sum_of(weights))
        for row in range(end - first):
            errors[row] = weights[row] * (errors[row] - shared)
        first = end
    backward(adam.network, adam.inputs, rows, adam.errors, adam.gradient)
    _move(adam, rate)


@kernel
def fit(
    adam: Adam,
    inputs: Singles2,
    targets: Singles,
    weights: Singles,
    firsts: Ints,
    order: Ints,
    rate: float,
) -> None:
    """Take the sets in this order. Set s has the rows from firsts[s] to firsts[s + 1] - 1."""
    rows, sets, width = 0, 0, inputs.shape[1]
    for at, chosen in enumerate(order):
        for row in range(firsts[chosen], firsts[chosen + 1]):
            for j in range(0, width, ROWS):
                store(adam.inputs, rows * width + j, load(inputs, row * width + j, ROWS))
            adam.targets[rows], adam.weights[rows] = targets[row], weights[row]
            rows += 1
        adam.ends[sets] = rows
        sets += 1
        if rows >= adam.batch or (at == len(order) - 1 and 2 * rows >= adam.batch):
            _fit_batch(adam, sets, rate)
            rows = sets = 0
