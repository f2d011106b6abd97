"""A Bellman backup for the machine line that takes the expectation one machine at a time.

A state's number is its stocks' number times 2^machines, plus its flags as a mask. For each vector
of stocks after the moves, the machines are averaged out from the last to the first. Actions that
agree on the later machines share that work.
"""

import numpy as np

from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Ints, Ints32
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.structs import Struct
from fastndp_kernels.models.machines.dynamics import DOWN, IDLE, WORKED, Machines, mean_cost


class Grid(Struct):
    model: Machines
    strides: Ints  # of each machine's stock, in a state's number
    means: Floats2  # scratch: row i has machines i and later averaged out
    sizes: Ints  # scratch: the length of each row
    sources: Ints  # scratch: the stocks' part of the state's number, with those machines undone


@inline
def _average_out(line: Grid, machine: int, works: int) -> None:
    """The machine's flag is the top bit. If it idles, its flag comes back as the lowest bit."""
    up_next, half = line.model.up_next, line.sizes[machine + 1] // 2
    down, up, out = line.means[machine + 1], line.means[machine + 1, half:], line.means[machine]
    if works:
        chance = up_next[WORKED]
        for j in range(half):
            out[j] = down[j] + chance * (up[j] - down[j])
    else:
        repaired, survives = up_next[DOWN], up_next[IDLE]
        for j in range(half):
            low, gap = down[j], up[j] - down[j]
            out[2 * j], out[2 * j + 1] = low + repaired * gap, low + survives * gap
    line.sizes[machine] = half if works else 2 * half
    taken = line.strides[machine - 1] if machine else 0
    line.sources[machine] = line.sources[machine + 1] + works * (taken - line.strides[machine])


@inline
def _serve_demand(line: Grid, discount: float, values: Floats, first: int) -> tuple[int, int]:
    """Start the top row. Returns masks of the buffers that hold a part, and that are full."""
    model, size = line.model, line.model.machines
    stocked = full = held = 0
    for i in range(size):
        stock = first // line.strides[i] % (model.buffer + 1)
        stocked |= int(stock > 0) << i
        full |= int(stock == model.buffer) << i
        held += stock
    sells, demand = stocked >> (size - 1), model.demand_probability
    cost = mean_cost(model, float(held), sells)
    kept, sold, top = values[first:], values[first - sells * line.strides[-1] :], line.means[size]
    for flags in range(len(top)):
        top[flags] = cost + discount * (kept[flags] + demand * (sold[flags] - kept[flags]))
    line.sizes[size], line.sources[size] = len(top), first
    return stocked, full


@inline
def _lower(line: Grid, working: int, out: Floats, choices: Ints32) -> None:
    """Offer the action to each state in which its machines are up."""
    scores, source, flags = line.means[0], line.sources[0], working
    for j in range(line.sizes[0]):
        state = np.uint64(source + flags)
        if len(choices) and scores[j] < out[state]:
            choices[state] = working
        out[state] = scores[j] if scores[j] < out[state] else out[state]
        flags = (flags + 1) | working


@kernel
def back_up(
    line: Grid, discount: float, values: Floats, out: Floats, choices: Ints32, first: int, last: int
) -> None:
    """Lower `out` by the candidates that leave the stocks numbered `first` to `last` - 1."""
    size = line.model.machines
    for stocks in range(first, last):
        stocked, full = _serve_demand(line, discount, values, stocks << size)
        working, previous = 0, (1 << size) - 1
        while True:
            # A buffer that ends full, and gave up a part, must have been refilled.
            if not (working >> 1) & full & ~working:
                for machine in range(size - 1, -1, -1):
                    if (working ^ previous) >> machine:
                        _average_out(line, machine, (working >> machine) & 1)
                _lower(line, working, out, choices)
                previous = working
            if working == stocked:
                break
            working = (working - stocked) & stocked
