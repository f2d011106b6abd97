"""The points that a network has been asked about. Each is evaluated once, until the weights change.

A point is known by its number. Its inputs are kept until the full table is emptied.
"""

import numpy as np

from fastndp_kernels.engine.cache import Cache
from fastndp_kernels.engine.interfaces import Encode
from fastndp_kernels.lowlevel.arrays import Floats, Ints, Ints32, Singles, Singles2, fill
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.simd import load, store
from fastndp_kernels.lowlevel.structs import Struct, call, present
from fastndp_kernels.values.dense import ROWS
from fastndp_kernels.values.network import Network, forward

BATCH = 64  # rows that go forward at once, so that they stay in the first-level cache


class Points(Struct):
    network: Network
    summary: Encode
    summarised: Floats
    origin: Floats
    stretch: Floats
    numbers: Cache
    inputs: Singles2
    outputs: Singles
    versions: Ints32  # of the weights that gave each output, or will
    asked: Ints  # those of the next batch
    batch: Singles2  # scratch
    results: Singles  # scratch
    version: int = 1
    count: int = 0
    waiting: int = 0
    evaluated: int = 0  # rows in all


@inline
def write_inputs(points: Points, point: Floats, inputs: Singles) -> None:
    if present(points.summary):
        fill(points.summarised, 0.0)
        call(points.summary, point, points.summarised)
        point = points.summarised
    for j in range(len(point)):
        inputs[j] = (point[j] - points.origin[j]) * points.stretch[j]
    inputs[len(point)] = 1.0


@inline
def number_of(points: Points, point: Floats, place: int, key: float) -> int:
    """`place` and `key` are what `find` gives. The caller sees to it that there is room."""
    known = points.numbers.rows[np.uint64(place)]
    if known[0] != key:
        new = np.uint64(points.count)
        write_inputs(points, point, points.inputs[new])
        known[0], known[1], points.versions[new] = key, new, 0
        points.count += 1
    return int(known[1])


@kernel
def evaluate(points: Points) -> None:
    """Give their outputs to the points that were asked for."""
    width, asked = points.inputs.shape[1], points.asked[: points.waiting]
    for row, number in enumerate(asked):
        for j in range(0, width, ROWS):
            store(points.batch, row * width + j, load(points.inputs, number * width + j, ROWS))
    if points.waiting:
        forward(points.network, points.batch, points.waiting, points.results)
    for row, number in enumerate(asked):
        points.outputs[np.uint64(number)] = points.results[row]
    points.evaluated += (points.waiting + ROWS - 1) & -ROWS
    points.waiting = 0


@inline
def ask_for(points: Points, number: int) -> None:
    if points.versions[np.uint64(number)] != points.version:
        points.versions[np.uint64(number)] = points.version
        points.asked[np.uint64(points.waiting)] = number
        points.waiting += 1
        if points.waiting == BATCH:
            evaluate(points)


@inline
def ask(points: Points, point: Floats, place: int, key: float) -> int:
    number = number_of(points, point, place, key)
    ask_for(points, number)
    return number
