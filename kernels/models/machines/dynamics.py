"""A line of failure-prone machines, each with an output buffer.

A state is the stocks, then the flags (1 = up). A post-decision state is the stocks after the
moves, then each machine's mode. An action is a mask: bit i says that machine i works.
"""

import numpy as np

from fastndp_kernels.engine.menu import Menu, add
from fastndp_kernels.engine.outcomes import Outcomes, add_outcome
from fastndp_kernels.engine.streams import Stream, uniform
from fastndp_kernels.lowlevel.arrays import Floats, Ints
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.structs import Struct

TALLY = ("holding", "shortage", "demand", "lost")
DOWN, IDLE, WORKED = range(3)
ECHELON_TERMS = 7  # a machine


class Machines(Struct):
    machines: int
    buffer: int
    demand_probability: float
    holding_cost: float
    shortage_cost: float
    up_next: Floats  # the chance of being up tomorrow, by mode
    tally: Floats


class Thresholds(Struct):
    model: Machines
    levels: Floats


class Flips(Struct):
    model: Machines
    probability: float
    machines: int  # the first so many are flipped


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
def movable(model: Machines, state: Floats) -> tuple[int, int]:
    """Masks of the machines that are up and fed, and of those whose buffer is full."""
    able = full = 0
    fed = True
    for i in range(model.machines):
        able |= int(fed & (state[model.machines + i] > 0)) << i
        full |= int(state[i] >= model.buffer) << i
        fed = state[i] > 0
    return able, full


@inline
def blocked(working: int, full: int) -> int:
    """The working machines whose full buffer the next machine does not relieve."""
    return working & full & ~(working >> 1)


@inline
def unblocked(working: int, full: int) -> int:
    while blocked(working, full):
        working &= ~blocked(working, full)
    return working


@inline
def move(model: Machines, state: Floats, working: int, post: Floats) -> None:
    size = model.machines
    for i in range(size):
        works = (working >> i) & 1
        post[i] = state[i] + (works - ((working >> (i + 1)) & 1))
        post[size + i] = state[size + i] + works


@kernel
def start(model: Machines, rng: Stream, state: Floats) -> None:
    for i in range(model.machines):
        state[i], state[model.machines + i] = 0.0, 1.0


@kernel
def candidates(model: Machines, state: Floats, menu: Menu) -> None:
    able, full = movable(model, state)
    working = 0
    while True:
        if not blocked(working, full):
            move(model, state, working, add(menu, float(working), 0.0))
        if working == able:
            return
        working = (working - able) & able  # the next subset


@kernel
def releases(model: Machines, state: Floats, menu: Menu) -> None:
    """Every later machine works if it may, and the first either waits or releases a new part."""
    able, full = movable(model, state)
    working = unblocked(able, full)
    move(model, state, working & ~1, add(menu, float(working & ~1), 0.0))
    if working & 1:
        move(model, state, working, add(menu, float(working), 0.0))


@kernel
def thresholds(policy: Thresholds, state: Floats, menu: Menu) -> None:
    model = policy.model
    able, working = movable(model, state)[0], 0
    for i in range(model.machines - 1, -1, -1):
        left = state[i] - ((working >> (i + 1)) & 1)
        working |= able & (int(left < min(policy.levels[i], model.buffer)) << i)
    move(model, state, working, add(menu, float(working), 0.0))


@kernel
def flip(noise: Flips, state: Floats, post: Floats, scale: float, rng: Stream) -> float:
    """Flip each machine's flag with a small chance, then stop the machines that may not work."""
    model, working = noise.model, 0
    able, full = movable(model, state)
    for i in range(model.machines):
        flipped = i < noise.machines and uniform(rng) < scale * noise.probability
        working |= int((post[model.machines + i] == WORKED) != flipped) << i
    move(model, state, unblocked(working & able, full), post)
    return 0.0


@inline
def _sell(model: Machines, post: Floats, demand: float, state: Floats) -> tuple[float, float]:
    """Write tomorrow's stocks. Returns the parts held and the sales lost."""
    last, held = model.machines - 1, 0.0
    for i in range(model.machines):
        state[i] = post[i]
        held += post[i]
    sold = min(demand, post[last])
    state[last] -= sold
    return held - sold, demand - sold


@inline
def _play_day(model: Machines, post: Floats, rng: Stream, state: Floats) -> float:
    demand = np.float64(uniform(rng) < model.demand_probability)
    held, lost = _sell(model, post, demand, state)
    for i in range(model.machines, 2 * model.machines):
        state[i] = uniform(rng) < model.up_next[np.uint64(post[i])]
    holding, shortage = model.holding_cost * held, model.shortage_cost * lost
    tally = model.tally
    tally[0] += holding
    tally[1] += shortage
    tally[2] += demand
    tally[3] += lost
    return holding + shortage


@kernel
def step(model: Machines, post: Floats, rng: Stream, state: Floats) -> tuple[float, bool]:
    return _play_day(model, post, rng, state), False


@inline
def mean_cost(model: Machines, held: float, sells: int) -> float:
    """Of a day with so many parts after the moves. `sells` is 1 if the last buffer has one."""
    demand = model.demand_probability
    return model.holding_cost * (held - demand * sells) + model.shortage_cost * demand * (1 - sells)


@kernel
def mean_cost_step(model: Machines, post: Floats, rng: Stream, state: Floats) -> tuple[float, bool]:
    """For training: the same day, charged at its expected cost."""
    _play_day(model, post, rng, state)
    held = 0.0
    for i in range(model.machines):
        held += post[i]
    return mean_cost(model, held, int(post[model.machines - 1] > 0)), False


@kernel
def outcomes(model: Machines, post: Floats, listed: Outcomes) -> None:
    size = model.machines
    for event in range(2 << size):
        demand, index = event >> size, listed.count
        state = add_outcome(listed, 0.0, 0.0, False)
        held, lost = _sell(model, post, float(demand), state)
        probability = model.demand_probability if demand else 1 - model.demand_probability
        for i in range(size):
            up, chance = (event >> i) & 1, model.up_next[np.uint64(post[size + i])]
            state[size + i] = up
            probability *= chance if up else 1 - chance
        listed.probabilities[index] = probability
        listed.costs[index] = model.holding_cost * held + model.shortage_cost * lost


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
