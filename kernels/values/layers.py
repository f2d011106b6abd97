"""A dense network with several outputs, whose samples lie across the vector lanes.

Samples come in tiles of `TILE`. A tile has a row for each input, each unit and each output, and
those of every period are kept for the way back. A matrix has a row for each of its outputs. A
layer's last unit is always 1, for the next layer's biases.
"""

import numpy as np

from fastndp_kernels.lowlevel.arrays import Singles, Singles2, constant, zeros
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.lanes import PATHS
from fastndp_kernels.lowlevel.simd import load, splat, store, total
from fastndp_kernels.lowlevel.structs import Struct
from fastndp_kernels.values.dense import LANES, ROWS, activate, product, unit_slope

TILE = max(LANES, PATHS)
_REGISTER = LANES // 2
_TILES_TOGETHER = 4  # on the way back: about as many as the first cache holds


class Layers(Struct):
    """All sizes are multiples of `ROWS`."""

    first: int  # of its weights, among all
    inputs: int
    moving: int  # the first inputs, whose slopes are wanted
    width: int
    depth: int
    outputs: int
    smoothness: float
    tiles: int
    rows: int  # of a tile
    values: Singles2  # [period, tile × row × lane]
    changes: Singles  # the cost's slopes in one period's values
    sums: Singles  # the gradient so far, with a register's lanes for each weight
    nothing: Singles


def matrix_shapes(inputs: int, width: int, depth: int, outputs: int) -> list[tuple[int, int]]:
    return list(zip([width] * depth + [outputs], [inputs] + [width] * depth, strict=True))


def new_layers(samples: int, periods: int, **sizes: float) -> Layers:
    """With one period, there is no room for a gradient."""
    shapes = matrix_shapes(*(int(sizes[name]) for name in ("inputs", "width", "depth", "outputs")))
    tiles, rows = -(-samples // TILE), shapes[0][1] + sum(shape[0] for shape in shapes)
    count = sum(map(np.prod, shapes)) * bool(samples and periods > 1)
    return Layers(
        tiles=tiles,
        rows=rows,
        values=zeros((periods, tiles * rows * TILE), np.float32),
        changes=zeros(tiles * rows * TILE * (periods > 1), np.float32),
        sums=zeros(count * _REGISTER, np.float32),
        nothing=constant(np.zeros(TILE), np.float32),
        **sizes,  # type: ignore[arg-type]
    )


@inline
def inputs_at(layers: Layers, sample: int) -> int:
    """Where its first input is. Each next one is `TILE` further on."""
    return sample // TILE * layers.rows * TILE + sample % TILE


@inline
def outputs_at(layers: Layers, sample: int) -> int:
    return inputs_at(layers, sample) + (layers.rows - layers.outputs) * TILE


@inline
def _layer(layers: Layers, layer: int) -> tuple[int, int, int, int]:
    """Its matrix's place, its first input's row, and how many inputs and outputs it has."""
    width, outputs = layers.width, layers.width if layer < layers.depth else layers.outputs
    if layer == 0:
        return 0, 0, layers.inputs, outputs
    row = layers.inputs + (layer - 1) * width
    return row * width, row, width, outputs


@kernel
def forward(layers: Layers, weights: Singles, period: int) -> None:
    for tile in range(layers.tiles):
        values = layers.values[period, tile * layers.rows * TILE :]
        for layer in range(layers.depth + 1):
            at, row, inputs, outputs = _layer(layers, layer)
            matrix, below = weights[layers.first + at :], values[row * TILE :]
            above = below[inputs * TILE :]
            product(matrix, (outputs, inputs), (inputs, 1), below, layers.nothing, above, TILE)
            if layer < layers.depth:
                activate(above, (outputs - 1) * TILE, layers.smoothness)
                store(above, (outputs - 1) * TILE, splat(np.float32(1), TILE))


@inline
def _add_outer(
    sums: Singles,
    changes: Singles,
    below: Singles,
    outputs: int,
    inputs: int,
    tiles: int,
    size: int,
) -> None:
    """sums[i, j] += changes[i] × below[j], lane by lane, over so many tiles of this size."""
    down = inputs * _REGISTER
    for i in range(0, outputs, ROWS):
        for j in range(0, inputs, 2):
            at = i * down + j * _REGISTER
            a, e = load(sums, at, _REGISTER), load(sums, at + _REGISTER, _REGISTER)
            b, f = load(sums, at + down, _REGISTER), load(sums, at + down + _REGISTER, _REGISTER)
            at += 2 * down
            c, g = load(sums, at, _REGISTER), load(sums, at + _REGISTER, _REGISTER)
            d, h = load(sums, at + down, _REGISTER), load(sums, at + down + _REGISTER, _REGISTER)
            for tile in range(tiles):
                for part in range(TILE // _REGISTER):
                    place = tile * size + part * _REGISTER
                    x = load(below, place + j * TILE, _REGISTER)
                    y = load(below, place + (j + 1) * TILE, _REGISTER)
                    change = load(changes, place + i * TILE, _REGISTER)
                    a, e = a + change * x, e + change * y
                    change = load(changes, place + (i + 1) * TILE, _REGISTER)
                    b, f = b + change * x, f + change * y
                    change = load(changes, place + (i + 2) * TILE, _REGISTER)
                    c, g = c + change * x, g + change * y
                    change = load(changes, place + (i + 3) * TILE, _REGISTER)
                    d, h = d + change * x, h + change * y
            for left, right in ((d, h), (c, g), (b, f), (a, e)):
                store(sums, at + down, left)
                store(sums, at + down + _REGISTER, right)
                at -= down


@kernel
def backward(layers: Layers, weights: Singles, period: int) -> None:
    """From the outputs' `changes`, find the moving inputs', and add to the gradient."""
    size = layers.rows * TILE
    for first in range(0, layers.tiles, _TILES_TOGETHER):
        tiles = min(_TILES_TOGETHER, layers.tiles - first)
        for layer in range(layers.depth, -1, -1):
            at, row, inputs, outputs = _layer(layers, layer)
            matrix, wanted = weights[layers.first + at :], inputs if layer else layers.moving
            below = layers.values[period, first * size + row * TILE :]
            lower = layers.changes[first * size + row * TILE :]
            upper = lower[inputs * TILE :]
            _add_outer(layers.sums[at * _REGISTER :], upper, below, outputs, inputs, tiles, size)
            for tile in range(0, tiles * size, size):
                out, shape = lower[tile:], (wanted, outputs)
                product(matrix, shape, (1, inputs), upper[tile:], layers.nothing, out, TILE)
                if layer:
                    for place in range(0, (inputs - 1) * TILE, TILE):
                        slope = unit_slope(load(below, tile + place, TILE), layers.smoothness)
                        store(out, place, load(out, place, TILE) * slope)
                    store(out, (inputs - 1) * TILE, splat(np.float32(0), TILE))


@kernel
def take_gradient(layers: Layers, gradient: Singles) -> None:
    """Write it where the weights are, and start afresh."""
    for weight in range(len(layers.sums) // _REGISTER):
        gradient[layers.first + weight] = total(load(layers.sums, weight * _REGISTER, _REGISTER))
        store(layers.sums, weight * _REGISTER, splat(np.float32(0), _REGISTER))
