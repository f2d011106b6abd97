"""Number states: by a hash table for any points, or by position in a box of whole numbers."""

from typing import Annotated

import numpy as np

from fastndp_kernels.engine.menu import ModelError
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Ints, Ints32, finite
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.simd import copy
from fastndp_kernels.lowlevel.structs import Closure, Struct, signature

# locate(point) -> its number, or -1
Locate = Annotated[Closure | None, signature(Floats, returns=int)]

_RESOLUTION = 2.0**40  # about 1e-12, so that 0.1 + 0.2 and 0.3 are one state
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class PointSet(Struct):
    points: Floats2
    slots: Ints32  # a point's number plus 1; the length is a power of 2, above len(points)
    count: int = 0


class Box(Struct):
    """The whole-number points below `shape` whose coordinates total at most `limit`."""

    shape: Ints
    strides: Ints
    limit: float


@inline
def _key(value: float) -> float:
    return np.rint(value * _RESOLUTION)


@inline
def _slot(known: PointSet, point: Floats) -> np.uint64:
    """Where the point is, or would go."""
    word = np.uint64(0)
    for value in point:
        key = np.float64(_key(value))
        word = (word ^ (key.view(np.uint64) if key else np.uint64(0))) * _MULTIPLIER
        word ^= word >> np.uint64(32)
    word = (word * _MULTIPLIER) >> np.uint64(32)
    while True:
        word &= np.uint64(len(known.slots) - 1)
        number = known.slots[word] - 1
        if number < 0:
            return word
        same = True
        for j in range(len(point)):
            same &= _key(known.points[np.uint64(number), j]) == _key(point[j])
        if same:
            return word
        word += np.uint64(1)


@inline
def include(known: PointSet, point: Floats) -> int:
    """The point's number. The caller sees to it that there is room for a new one."""
    slot = _slot(known, point)
    if known.slots[slot] == 0:
        for value in point:
            if not finite(_key(value)):
                raise ModelError("the model gave a state that holds NaN or infinity")
        copy(point, known.points[known.count])
        known.count += 1
        known.slots[slot] = known.count
    return int(known.slots[slot]) - 1


@kernel
def include_rows(known: PointSet, points: Floats2, numbers: Ints) -> None:
    for row in range(len(points)):
        numbers[row] = include(known, points[row])


@kernel
def locate_in_set(known: PointSet, point: Floats) -> int:
    return int(known.slots[_slot(known, point)]) - 1


@kernel
def locate_in_box(box: Box, point: Floats) -> int:
    number, total = 0, 0.0
    for j in range(len(point)):
        if not (0 <= point[j] < box.shape[j] and point[j] == np.rint(point[j])):
            return -1
        number += int(point[j]) * box.strides[j]
        total += point[j]
    return number if total <= box.limit else -1
