"""The machine line on a box of states, with no outcomes stored."""

from typing import TYPE_CHECKING

import numpy as np

from fastndp.core.policy import Policy
from fastndp.exact.form import ExactForm
from fastndp.exact.grid import Grid
from fastndp.exact.listing import Rules
from fastndp.exact.options import Options
from fastndp.exact.process import BYTES_A_STATE
from fastndp.exact.spaces import BoxSpace
from fastndp_kernels.lowlevel.arrays import constant, zeros
from fastndp_kernels.models.machines import exact as kernels

if TYPE_CHECKING:
    from fastndp.models.machines.model import Machines


def _grid(model: "Machines", options: Options) -> Grid:
    count, levels = model.machines, model.buffer + 1
    size = (2 * levels) ** count
    options.require_room(size, size * BYTES_A_STATE)
    strides = [levels**i << count for i in range(count)]
    data = kernels.Grid(
        model=model.params(),
        strides=constant(strides, np.int64),
        means=zeros((count + 1, 2**count)),
        sizes=zeros(count + 1, np.int64),
        sources=zeros(count + 1, np.int64),
    )
    space = BoxSpace([levels] * count + [2] * count, strides + [2**i for i in range(count)])
    return Grid(space, kernels.back_up, data, levels**count, 3**count)


class Form(ExactForm):
    model: "Machines"

    def controls(self, options: Options) -> Policy:
        model = self.model.with_keys({"controls": "all"})
        return Policy.from_parts(model, "controls", model.candidates())

    def process(self, rules: Rules, options: Options) -> Grid | None:
        if rules.follows:
            return None
        grid = _grid(self.model, options)
        if options.method not in ("auto", "value"):
            options.require_room(grid.size, 24 * grid.size << self.model.machines, "listing ")
            return None
        # Without repairs, states that the start never reaches have average costs of their own.
        return grid if self.model.repair > 0 else None
