"""A line of failure-prone machines, each with an output buffer.

A state is the stocks, then the flags (1 = up). A post-decision state is the stocks after the
moves, then each machine's mode. An action is a mask: bit i says that machine i works.
"""

import numpy as np

from fastndp_kernels.engine.menu import Menu, add
from fastndp_kernels.engine.outcomes import Outcomes, add_outcome
from fastndp_kernels.engine.streams import Stream, uniform
from fastndp_kernels.lowlevel.arrays import Floats
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.structs import Struct
from fastndp_kernels.models.charges import charge

DOWN, IDLE, WORKED = range(3)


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
def _play_day(
    model: Machines, post: Floats, rng: Stream, state: Floats
) -> tuple[float, float, float]:
    """Returns the demand, the parts held and the sales lost."""
    demand = np.float64(uniform(rng) < model.demand_probability)
    held, lost = _sell(model, post, demand, state)
    for i in range(model.machines, 2 * model.machines):
        state[i] = uniform(rng) < model.up_next[np.uint64(post[i])]
    return demand, held, lost


@kernel
def step(model: Machines, post: Floats, rng: Stream, state: Floats) -> tuple[float, bool]:
    demand, held, lost = _play_day(model, post, rng, state)
    return charge(model, held, demand, lost), False


@inline
def mean_cost(model: Machines, held: float, sells: int) -> float:
    """Of a day with so many parts after the moves. `sells` is 1 if the last buffer has one."""
    demand = model.demand_probability
    return model.holding_cost * (held - demand * sells) + model.shortage_cost * demand * (1 - sells)


@kernel
def mean_step(model: Machines, post: Floats, rng: Stream, state: Floats) -> tuple[float, bool]:
    drawn, held, lost = _play_day(model, post, rng, state)
    demand = model.demand_probability
    sold = demand * (post[model.machines - 1] > 0)
    return charge(model, held + drawn - lost - sold, demand, demand - sold), False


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
