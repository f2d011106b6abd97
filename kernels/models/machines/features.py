"""The machine line's two sets of features."""

import numpy as np

from fastndp_kernels.engine.menu import Menu
from fastndp_kernels.lowlevel.arrays import Floats, Ints
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.structs import Struct
from fastndp_kernels.models.machines.dynamics import Machines

ECHELON_TERMS = 7  # a machine


class Pairs(Struct):
    """A machine has two terms: its stock's indicator, and that times its chance of being up.

    The features are the terms, and the products of each pair of machines' terms. A pair's block
    has a row for each term of one machine and a column for each of the other's. The plain
    indicator of an empty buffer is left out, since the others and a constant span it.
    """

    model: Machines
    width: int  # terms a machine
    plain: Ints  # scratch: each machine's two terms, and their values
    scaled: Ints
    stocked: Floats
    chance: Floats


class Echelons(Struct):
    """Features of how many parts lie at or after each machine, and of where the line is broken.

    A machine's block has three sets of indicators: of that count; of that count, times the chance
    that it is tomorrow's last down machine; and of the count before it, times the same chance.
    Four linear terms follow.
    """

    model: Machines
    most: int  # larger counts share an indicator
    places: Ints  # scratch: the features that may be nonzero, and their values
    values: Floats


@inline
def _find_terms(pairs: Pairs, post: Floats) -> None:
    model = pairs.model
    for i in range(model.machines):
        stock = int(post[i])
        pairs.plain[i], pairs.stocked[i] = max(2 * stock - 1, 0), stock > 0
        pairs.scaled[i] = 2 * stock
        pairs.chance[i] = model.up_next[np.uint64(post[model.machines + i])]


@kernel
def encode_pairs(pairs: Pairs, post: Floats, out: Floats) -> None:
    """Adds to `out`, which starts at 0."""
    _find_terms(pairs, post)
    first, width = 0, pairs.width
    for i in range(pairs.model.machines):
        plain, scaled = pairs.plain[i], pairs.scaled[i]
        out[first + plain] += pairs.stocked[i]
        out[first + scaled] += pairs.chance[i]
        first += width
        for j in range(i):
            for row, value in ((plain, pairs.stocked[i]), (scaled, pairs.chance[i])):
                out[np.uint64(first + row * width + pairs.plain[j])] += value * pairs.stocked[j]
                out[np.uint64(first + row * width + pairs.scaled[j])] += value * pairs.chance[j]
            first += width * width


@kernel
def score_pairs(pairs: Pairs, menu: Menu, weights: Floats) -> float:
    width = pairs.width
    for index in range(menu.count):
        _find_terms(pairs, menu.posts[index])
        first, value = 0, 0.0
        for i in range(pairs.model.machines):
            by_plain = weights[np.uint64(first + pairs.plain[i])]
            by_scaled = weights[np.uint64(first + pairs.scaled[i])]
            first += width
            plain_row, scaled_row = pairs.plain[i] * width, pairs.scaled[i] * width
            for j in range(i):
                plain, scaled = first + pairs.plain[j], first + pairs.scaled[j]
                stocked, chance = pairs.stocked[j], pairs.chance[j]
                by_plain += stocked * weights[np.uint64(plain_row + plain)]
                by_plain += chance * weights[np.uint64(plain_row + scaled)]
                by_scaled += stocked * weights[np.uint64(scaled_row + plain)]
                by_scaled += chance * weights[np.uint64(scaled_row + scaled)]
                first += width * width
            value += pairs.stocked[i] * by_plain + pairs.chance[i] * by_scaled
        menu.scores[index] += value
    return 0.0


@inline
def _find_echelons(echelons: Echelons, post: Floats) -> None:
    model, most, size = echelons.model, echelons.most, echelons.model.machines
    first = after = before = 0
    for i in range(size):
        before += int(post[i])
    clear = 1.0  # the chance that all later machines are up
    for i in range(size - 1, -1, -1):
        stock, down = int(post[i]), 1 - model.up_next[np.uint64(post[size + i])]
        after, before, last_down = after + stock, before - stock, clear * down
        width = min(model.buffer * (size - i), most) + 1
        at, linear = first + min(after, most), first + 2 * width + min(model.buffer * i, most) + 1
        behind = first + 2 * width + min(before, most)
        places = (at, at + width, behind, linear, linear + 1, linear + 2, linear + 3)
        values = (1.0, last_down, last_down, post[i], stock * (1 - clear), before * down, down)
        for term in range(ECHELON_TERMS):
            slot = np.uint64(ECHELON_TERMS * i + term)
            echelons.places[slot], echelons.values[slot] = places[term], values[term]
        first, clear = linear + 4, clear - last_down


@kernel
def encode_echelons(echelons: Echelons, post: Floats, out: Floats) -> None:
    _find_echelons(echelons, post)
    for term in range(len(echelons.places)):
        out[np.uint64(echelons.places[term])] = echelons.values[term]


@kernel
def score_echelons(echelons: Echelons, menu: Menu, weights: Floats) -> float:
    for index in range(menu.count):
        _find_echelons(echelons, menu.posts[index])
        value = 0.0
        for term in range(len(echelons.places)):
            value += echelons.values[term] * weights[np.uint64(echelons.places[term])]
        menu.scores[index] += value
    return 0.0
