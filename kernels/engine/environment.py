"""One step of a model under an action that the caller chose: the core of `fastndp.gym`."""

import math
from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from fastndp_kernels.engine.interfaces import Dynamics, Encode, Policy
from fastndp_kernels.engine.loop import list_candidates
from fastndp_kernels.engine.menu import ModelError, take
from fastndp_kernels.engine.streams import Stream, subkey
from fastndp_kernels.lowlevel.arrays import Floats, Ints, Ints2, fill
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.simd import copy
from fastndp_kernels.lowlevel.structs import Closure, Struct, call, present, signature
from fastndp_kernels.models.machines import dynamics as machines
from fastndp_kernels.models.retailer import dynamics as retailer
from fastndp_kernels.models.tetris import dynamics as tetris

Mask = Annotated[NDArray[np.int8], types.int8[::1]]
# act(state, action, post) -> (immediate cost, whether the action was feasible as it stood)
Act = Annotated[Closure, signature(Floats, Floats, Floats, returns=tuple[float, bool])]
# allow(state, mask): it sets the ones of a mask of zeros
Allow = Annotated[Closure, signature(Floats, Mask)]

REFUSED, GOING, ENDED = range(3)


class Episode(Struct):
    dynamics: Dynamics
    act: Act
    allow: Allow
    observe: Encode  # None if the kernels' states are the public ones
    sizes: Ints  # of each number of an action
    action: Floats
    state: Floats
    post: Floats
    observation: Floats
    mask: Mask
    rng: Stream
    key: int = 0
    day: int = 0


@inline
def _look(episode: Episode, ended: bool) -> None:
    """Write the observation and the mask. After the end, nothing is allowed."""
    if present(episode.observe):
        call(episode.observe, episode.state, episode.observation)
    else:
        copy(episode.state, episode.observation)
    fill(episode.mask, 0)
    if not ended:
        call(episode.allow, episode.state, episode.mask)


@kernel
def look(episode: Episode) -> None:
    _look(episode, False)


@kernel
def begin(episode: Episode) -> None:
    episode.day, episode.rng.state = 0, subkey(episode.key, -1)
    call(episode.dynamics.start, episode.rng, episode.state)
    look(episode)


@kernel
def advance(episode: Episode) -> tuple[int, float, bool]:
    """Take `episode.action`. Returns the status, the cost, and whether the action was feasible."""
    for index in range(len(episode.action)):
        number = episode.action[index]
        if not (0 <= number < episode.sizes[index] and number == np.rint(number)):
            return REFUSED, 0.0, False
    immediate, feasible = call(episode.act, episode.state, episode.action, episode.post)
    episode.rng.state = subkey(episode.key, episode.day)
    cost, ended = call(episode.dynamics.step, episode.post, episode.rng, episode.state)
    if not math.isfinite(cost + immediate):
        raise ModelError("step() or candidates() gave a cost that is NaN or infinite")
    episode.day += 1
    _look(episode, ended)
    return ENDED if ended else GOING, cost + immediate, feasible


@kernel
def allow_listed(listed: Policy, state: Floats, mask: Mask) -> None:
    """For any model: an action is a place among the candidates."""
    list_candidates(listed, state)
    fill(mask[: listed.menu.count], 1)


@kernel
def act_listed(listed: Policy, state: Floats, action: Floats, post: Floats) -> tuple[float, bool]:
    menu, place = listed.menu, int(action[0])
    take(menu, min(place, menu.count - 1))
    copy(menu.post, post)
    return menu.cost, place < menu.count


class Orders(Struct):
    position_limit: float


@inline
def _room(orders: Orders, state: Floats) -> float:
    room = orders.position_limit
    for amount in state:
        room -= amount
    return room


@kernel
def allow_orders(orders: Orders, state: Floats, mask: Mask) -> None:
    fill(mask[: int(_room(orders, state)) + 1], 1)


@kernel
def act_orders(orders: Orders, state: Floats, action: Floats, post: Floats) -> tuple[float, bool]:
    copy(state, post)
    post[len(state)] = min(action[0], _room(orders, state))
    return 0.0, post[len(state)] == action[0]


@kernel
def allow_retailer(model: retailer.Retailer, state: Floats, mask: Mask) -> None:
    """A mask for the order, then one for each shipment."""
    position, wanted = retailer.find_positions(model, state), 0.0
    for i in range(model.stores):
        room = model.store_capacity - model.positions[i]
        first = int(model.production_capacity + 1 + i * (model.store_capacity + 1))
        fill(mask[first : first + int(min(room, state[0])) + 1], 1)
        wanted += room
    fill(mask[: int(retailer.order_limit(model, position - min(wanted, state[0]))) + 1], 1)


@kernel
def act_retailer(
    model: retailer.Retailer, state: Floats, action: Floats, post: Floats
) -> tuple[float, bool]:
    position, shipped, feasible = retailer.find_positions(model, state), 0.0, True
    for i in range(model.stores):
        most = min(model.store_capacity - model.positions[i], state[0] - shipped)
        model.shipments[i] = min(action[1 + i], most)
        shipped += model.shipments[i]
        feasible &= action[1 + i] <= most
    retailer.ship(model, state, shipped, post)
    most = retailer.order_limit(model, position - shipped)
    post[model.warehouse_delay] += min(action[0], most)
    return 0.0, feasible and action[0] <= most


class Line(Struct):
    model: machines.Machines
    listed: Policy
    places: Ints  # of each set of working machines in the mask


@kernel
def allow_line(line: Line, state: Floats, mask: Mask) -> None:
    list_candidates(line.listed, state)
    for index in range(line.listed.menu.count):
        mask[line.places[int(line.listed.menu.actions[index])]] = 1


@kernel
def act_line(line: Line, state: Floats, action: Floats, post: Floats) -> tuple[float, bool]:
    asked = 0
    for i in range(len(action)):
        asked |= int(action[i]) << i
    able, full = machines.movable(line.model, state)
    working = machines.unblocked(asked & able, full)
    machines.move(line.model, state, working, post)
    return 0.0, working == asked


class Board(Struct):
    game: tetris.Tetris
    nearest: Ints2  # for each piece and each place in the mask, the placement that is played
    exact: Ints2  # whether that is the very placement


@kernel
def observe_board(board: Board, state: Floats, observation: Floats) -> None:
    width = board.game.width
    for row in range(board.game.height):
        for column in range(width):
            observation[row * width + column] = (~int(state[row]) >> column) & 1
    observation[len(observation) - 1] = state[len(state) - 1]


@kernel
def allow_board(board: Board, state: Floats, mask: Mask) -> None:
    for place in range(len(mask)):
        mask[place] = board.exact[int(state[len(state) - 1]), place]


@kernel
def act_board(board: Board, state: Floats, action: Floats, post: Floats) -> tuple[float, bool]:
    piece, place = int(state[len(state) - 1]), int(action[0] * board.game.width + action[1])
    copy(state, post)
    post[len(state)] = board.nearest[piece, place]
    return -float(tetris.lines_of(board.game, post)), board.exact[piece, place] == 1
