"""The states of a process, and how each is numbered."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from fastndp_kernels.exact import points
from fastndp_kernels.lowlevel.arrays import Floats2, Ints, constant
from fastndp_kernels.lowlevel.structs import Closure


class Space(Protocol):
    locate: Closure

    def members(self) -> np.ndarray | slice:
        """Picks the states out of a vector of values."""

    def states(self) -> Floats2: ...


class FoundSpace:
    """States in the order that they were found."""

    def __init__(self, found: points.PointSet) -> None:
        self._found = found
        found.points.flags.writeable = found.slots.flags.writeable = False  # so clones share them
        self.locate = Closure(points.locate_in_set, found)

    def members(self) -> slice:
        return slice(None)

    def states(self) -> Floats2:
        return self._found.points[: self._found.count].copy()


class BoxSpace:
    """The whole-number points of a box. With a `mask`, only those that total at most `limit`."""

    def __init__(
        self,
        shape: Sequence[int],
        strides: Sequence[int] | None = None,
        limit: float = math.inf,
        mask: np.ndarray | None = None,
    ) -> None:
        strides = strides or [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        self.size, self._mask = math.prod(shape), mask
        self._box = points.Box(
            shape=constant(shape, np.int64), strides=constant(strides, np.int64), limit=limit
        )
        self.locate = Closure(points.locate_in_box, self._box)

    def members(self) -> np.ndarray | slice:
        return slice(None) if self._mask is None else self._mask

    def states(self) -> Floats2:
        numbers = np.arange(self.size)[self.members()]
        result = np.empty((len(numbers), len(self._box.shape)))
        for axis, stride in enumerate(self._box.strides):
            result[:, axis] = numbers // stride % self._box.shape[axis]
        return result

    def numbers(self, states: Floats2) -> Ints:
        """-1 for a state outside."""
        return np.array([points.locate_in_box(self._box, state) for state in states])
