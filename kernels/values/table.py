"""A look-up table: one feature for each whole-number point of a box."""

import numpy as np

from fastndp_kernels.engine.menu import Menu, take
from fastndp_kernels.lowlevel.arrays import Floats, fill
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.structs import Struct


class Table(Struct):
    low: Floats
    high: Floats
    size: int


@inline
def _cell(table: Table, post: Floats) -> int:
    """States outside the box share the nearest cell."""
    cell = 0.0
    for j in range(len(table.low)):
        low, high = table.low[j], table.high[j]
        value = np.rint(post[j]) if post[j] > low else low
        cell = cell * (high - low + 1) + (min(value, high) - low)
    return int(cell)


@kernel
def encode(table: Table, post: Floats, phi: Floats) -> None:
    fill(phi[: table.size], 0.0)
    phi[_cell(table, post)] = 1.0


@kernel
def score(table: Table, menu: Menu, weights: Floats) -> float:
    for index in range(menu.count):
        take(menu, index)
        menu.scores[index] += weights[_cell(table, menu.post)]
    return 0.0
