"""Any rotation and column, as a policy or an agent gives them."""

from fastndp_kernels.engine.actions import Mask
from fastndp_kernels.engine.menu import Menu, add
from fastndp_kernels.lowlevel.arrays import Floats, Ints2, fill
from fastndp_kernels.lowlevel.compiler import kernel
from fastndp_kernels.lowlevel.simd import copy
from fastndp_kernels.lowlevel.structs import Struct
from fastndp_kernels.models.tetris.dynamics import Tetris, lines_of


class Moves(Struct):
    game: Tetris
    nearest: Ints2  # for each piece and each place in the mask, the placement that is played
    exact: Ints2  # whether that is the very placement


class Board(Struct):
    width: int
    height: int
    placements: Ints2  # for each piece, each one's rotation and column


@kernel
def to_state(board: Board, cells: Floats, state: Floats) -> None:
    heights = state[board.height : len(state) - 1]  # and the greatest
    fill(heights, 0.0)
    for row in range(board.height):
        empty = 0
        for column in range(board.width):
            if cells[row * board.width + column]:
                heights[column] = heights[board.width] = row + 1
            else:
                empty |= 1 << column
        state[row] = empty
    state[len(state) - 1] = cells[len(cells) - 1]


@kernel
def to_action(board: Board, state: Floats, post: Floats, action: Floats) -> None:
    listed, at = board.placements[int(state[len(state) - 1])], 2 * int(action[0])
    action[0], action[1] = listed[at], listed[at + 1]


@kernel
def observe(moves: Moves, state: Floats, observation: Floats) -> None:
    width = moves.game.width
    for row in range(moves.game.height):
        for column in range(width):
            observation[row * width + column] = (~int(state[row]) >> column) & 1
    observation[len(observation) - 1] = state[len(state) - 1]


@kernel
def allow(moves: Moves, state: Floats, menu: Menu, mask: Mask) -> None:
    for place in range(len(mask)):
        mask[place] = moves.exact[int(state[len(state) - 1]), place]


@kernel
def act(moves: Moves, state: Floats, action: Floats, menu: Menu) -> bool:
    piece, place = int(state[len(state) - 1]), int(action[0] * moves.game.width + action[1])
    post = add(menu, float(moves.nearest[piece, place]), 0.0)
    copy(state, post)
    post[len(state)] = menu.actions[0]
    menu.costs[0] = -float(lines_of(moves.game, post))
    return moves.exact[piece, place] == 1
