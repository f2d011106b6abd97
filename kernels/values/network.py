"""A small dense network in single precision: its values for a batch, and their gradient.

The output is Σ (w + v h) h over the last layer's units, so it can grow quadratically, as the value
of a queue does.

`weights` holds w, v, each later layer's matrix and biases, and last the first layer's matrix,
whose biases multiply an input of 1. A matrix has a row for each of its inputs.
"""

import numpy as np

from fastndp_kernels.lowlevel.arrays import Singles, Singles2, constant, round_up, zeros
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.simd import load, load_one, splat, store, total
from fastndp_kernels.lowlevel.structs import Struct
from fastndp_kernels.values.dense import LANES, ROWS, activate, product, unit_slope

WIDTH_STEP = 32


class Network(Struct):
    weights: Singles
    inputs: int  # the 1 included
    width: int
    smoothness: float
    hidden: Singles2  # each layer's outputs for the last batch, row after row
    nothing: Singles  # zeros


class Gradient(Struct):
    values: Singles  # laid out as the weights are
    changes: Singles2  # scratch: the loss's slope in two layers' sums
    transposed: Singles  # scratch


def weight_count(inputs: int, width: int, depth: int) -> int:
    return width * (2 + (depth - 1) * (width + 1) + inputs)


def new_network(inputs: int, width: int, depth: int, smoothness: float, batch: int) -> Network:
    return Network(
        weights=zeros(weight_count(round_up(inputs, ROWS), width, depth), np.float32),
        inputs=inputs,
        width=width,
        smoothness=smoothness,
        hidden=zeros((depth, round_up(batch, ROWS) * width), np.float32),
        nothing=constant(np.zeros(width), np.float32),
    )


def new_gradient(network: Network) -> Gradient:
    return Gradient(
        values=zeros(len(network.weights), np.float32),
        changes=zeros((2, network.hidden.shape[1]), np.float32),
        transposed=zeros(network.width**2, np.float32),
    )


@inline
def matrix_at(network: Network, layer: int) -> int:
    """Where a layer's weights begin."""
    later = layer - 1 if layer else len(network.hidden) - 1
    return network.width * (2 + later * (network.width + 1))


@kernel
def forward(network: Network, inputs: Singles2, rows: int, outputs: Singles) -> None:
    """`rows` is at most the batch that the network was made for."""
    weights, width, hidden = network.weights, network.width, network.hidden
    first, shape = weights[matrix_at(network, 0) :], (rows, network.inputs)
    product(inputs, shape, (inputs.shape[1], 1), first, network.nothing, hidden[0], width)
    activate(hidden[0], rows * width, network.smoothness)
    for layer in range(1, len(hidden)):
        matrix = weights[matrix_at(network, layer) :]
        biases, below = matrix[width * width :], hidden[layer - 1]
        product(below, (rows, width), (width, 1), matrix, biases, hidden[layer], width)
        activate(hidden[layer], rows * width, network.smoothness)
    last = hidden[len(hidden) - 1]
    for row in range(rows):
        value = splat(np.float32(0), LANES)
        for at in range(0, width, LANES):
            h = load(last, row * width + at, LANES)
            value += (load(weights, at, LANES) + load(weights, width + at, LANES) * h) * h
        outputs[row] = total(value)


@inline
def _back_from_output(network: Network, slopes: Singles, rows: int, gradient: Gradient) -> None:
    width, last = network.width, len(network.hidden) - 1
    for at in range(0, width, LANES):
        w, v = load(network.weights, at, LANES), load(network.weights, width + at, LANES)
        linear = square = splat(np.float32(0), LANES)
        for row in range(rows):
            h, slope = load(network.hidden[last], row * width + at, LANES), load_one(slopes, row)
            linear += slope * h
            square += slope * h * h
            store(gradient.changes[last & 1], row * width + at, slope * (w + 2 * v * h))
        store(gradient.values, at, linear)
        store(gradient.values, width + at, square)


@kernel
def backward(
    network: Network, inputs: Singles2, rows: int, slopes: Singles, gradient: Gradient
) -> None:
    """The gradient of Σ slope × output, for the batch that last went forward."""
    width, nothing = network.width, network.nothing
    _back_from_output(network, slopes, rows, gradient)
    for layer in range(len(network.hidden) - 1, -1, -1):
        changes, first = gradient.changes[layer & 1], matrix_at(network, layer)
        out = gradient.values[first:]
        for at in range(0, width, LANES):
            biases = splat(np.float32(0), LANES)
            for place in range(at, rows * width, width):
                h = load(network.hidden[layer], place, LANES)
                change = load(changes, place, LANES) * unit_slope(h, network.smoothness)
                store(changes, place, change)
                biases += change
            if layer:
                store(out, width * width + at, biases)
        if layer:
            below, matrix = network.hidden[layer - 1], network.weights[first:]
            product(below, (width, rows), (1, width), changes, nothing, out, width)
            transposed, lower = gradient.transposed, gradient.changes[1 - layer & 1]
            for i in range(width):
                for j in range(width):
                    transposed[np.uint64(i * width + j)] = load_one(matrix, j * width + i)
            product(changes, (rows, width), (width, 1), transposed, nothing, lower, width)
        else:
            shape, strides = (network.inputs, rows), (1, inputs.shape[1])
            product(inputs, shape, strides, changes, nothing, out, width)
