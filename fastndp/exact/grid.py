"""A process whose expectation step is fused with the choice, so that nothing is listed."""

from collections.abc import Callable

import numpy as np

from fastndp.exact.process import WORK_A_CALL, Process
from fastndp.exact.spaces import BoxSpace
from fastndp_kernels.lowlevel.arrays import Floats, Ints32
from fastndp_kernels.lowlevel.structs import Struct

_NO_CHOICES = np.empty(0, np.int32)


class Grid(Process):
    """`kernel` offers the candidates of some blocks of the box to the states that have them."""

    ends = False
    by_action = True

    def __init__(
        self, space: BoxSpace, kernel: Callable[..., None], data: Struct, blocks: int, work: int
    ) -> None:
        self.space, self.size = space, space.size
        self._kernel, self._data, self._blocks = kernel, data, blocks
        self._blocks_a_call = max(WORK_A_CALL // work, 1)

    def _sweep(self, values: Floats, discount: float, out: Floats, choices: Ints32) -> None:
        out.fill(np.inf)
        for first in range(0, self._blocks, self._blocks_a_call):
            last = min(first + self._blocks_a_call, self._blocks)
            self._kernel(self._data, discount, values, out, choices, first, last)

    def back_up(self, values: Floats, discount: float, out: Floats) -> None:
        self._sweep(values, discount, out, _NO_CHOICES)
        members = self.space.members()
        if not isinstance(members, slice):  # copies of a true state leave the bounds as they are
            np.putmask(out, ~members, out[0])

    def choose_greedily(self, values: Floats, discount: float) -> None:
        self.choices = np.zeros(self.size, np.int32)
        self._sweep(values, discount, np.empty(self.size), self.choices)
