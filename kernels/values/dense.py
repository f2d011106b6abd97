"""What all our networks are made of, in single precision: a matrix product, and a unit.

A unit gives h = (z + √(z² + smoothness)) / 2, a ReLU with a rounded corner.
"""

from typing import Any

from fastndp_kernels.lowlevel.arrays import Singles
from fastndp_kernels.lowlevel.compiler import VECTOR_BITS, inline
from fastndp_kernels.lowlevel.simd import load, load_one, sqrt, store

ROWS = 4  # of a product are worked on together, so arrays of rows are padded to a multiple of this
LANES = VECTOR_BITS // 16  # two registers: with four rows, that hides a multiply-add's latency


@inline
def product(
    left: Any, shape: Any, strides: Any, right: Singles, start: Singles, out: Singles, width: int
) -> None:
    """out = start + left @ right, where `left` has this shape and these strides."""
    (rows, inner), (down, along) = shape, strides
    for row in range(0, rows, ROWS):
        for column in range(0, width, LANES):
            a = b = c = d = load(start, column, LANES)
            at = row * down
            for k in range(inner):
                line = load(right, k * width + column, LANES)
                a += load_one(left, at) * line
                b += load_one(left, at + down) * line
                c += load_one(left, at + 2 * down) * line
                d += load_one(left, at + 3 * down) * line
                at += along
            at = row * width + column
            store(out, at, a)
            store(out, at + width, b)
            store(out, at + 2 * width, c)
            store(out, at + 3 * width, d)


@inline
def unit(z: Any, smoothness: Any) -> Any:
    return 0.5 * (z + sqrt(z * z + smoothness))


@inline
def unit_slope(h: Any, smoothness: Any) -> Any:
    """From the unit's output."""
    return h * h / (h * h + 0.25 * smoothness)


@inline
def activate(sums: Singles, count: int, smoothness: float) -> None:
    for at in range(0, count, LANES):
        store(sums, at, unit(load(sums, at, LANES), smoothness))
