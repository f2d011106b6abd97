"""Tetris on bitboards, sixteen placements at a time: a lane each, a vector a row.

A state holds each row's empty cells as bits (from the bottom row, and from the left column at
bit 0), then each column's height, the greatest height and the piece. A post-decision state appends
the number of a placement. The board that it leads to exists only in vectors, so a menu has one row.
"""

import numpy as np

from fastndp_kernels.arrays import Floats, Ints, fill
from fastndp_kernels.bits import (
    LANES,
    Shorts,
    Words,
    any_set,
    blend,
    byte_counts,
    fold,
    greatest,
    larger,
    read,
    words,
    write,
)
from fastndp_kernels.compiler import inline, kernel
from fastndp_kernels.menu import Menu, add
from fastndp_kernels.simd import copy
from fastndp_kernels.streams import Stream, integers
from fastndp_kernels.structs import Struct

PIECES = 7
GROUPS = 4  # of LANES placements, for each piece
# The vectors that describe a group. SHAPE has four bits a row, from the bottom, and multiplying
# by SHIFT moves a row to its column. From UNDERSIDE on, a vector for each column of the board
# says how far above the piece's bottom row it begins there (FAR if it is not there). Spare lanes
# have a HEIGHT of FAR, so they never fit.
SHAPE, SHIFT, HEIGHT, UNDERSIDE = range(4)
GROUP_VECTORS = UNDERSIDE + LANES
FAR = 100
_FLATTEST = 2  # every piece can lie in this many rows


class Tetris(Struct):
    width: int
    height: int
    counts: Ints  # of each piece's placements
    groups: Shorts
    column_bits: Shorts
    # Whether a game ends on drawing a piece that fits nowhere, not on placing it. The score is the
    # same, and a learner then values the end at exactly 0, where it would fit the overflowed board.
    ends_early: bool
    tally: Floats  # pieces placed
    board: Shorts  # scratch: a state's rows and heights
    rows: Shorts  # scratch: a vector for each row of the boards that a group leads to, and a spare
    lanes: Shorts  # scratch


@inline
def unpack(game: Tetris, state: Floats) -> int:
    """Read a state into `game.board`. Returns its piece."""
    size = len(game.board)
    for index in range(size):
        game.board[index] = np.int32(state[index])
    return int(state[size])


@inline
def group_count(game: Tetris, piece: int) -> int:
    return (game.counts[np.uint64(piece)] + LANES - 1) >> 4


@inline
def _group_start(piece: int, group: int) -> int:
    return (piece * GROUPS + group) * GROUP_VECTORS


@inline
def land(game: Tetris, piece: int, group: int) -> tuple[Words, Words]:
    """The row where each placement's bottom comes to rest, and the row just above its top."""
    first, bottom = _group_start(piece, group), words(0)
    for column in range(game.width):
        stack = words(game.board[np.uint64(game.height + column)])
        bottom = larger(bottom, stack - read(game.groups, first + UNDERSIDE + column))
    return bottom, bottom + read(game.groups, first + HEIGHT)


@inline
def _stamp(game: Tetris, piece: int, group: int, bottom: Words, used: int) -> tuple[Words, Words]:
    """Write the lowest rows with the piece in them. Returns the full rows, and its cells there."""
    first = _group_start(piece, group)
    shape, shift = read(game.groups, first + SHAPE), read(game.groups, first + SHIFT)
    lines = cleared = level = words(0)
    for row in range(used):
        below = bottom > level
        cells = shape & 15 & ~below
        shape = blend(below, shape, shape >> 4)
        empty = words(game.board[row]) ^ (cells * shift)
        write(game.rows, row, empty)
        full = empty == 0
        lines -= full
        cleared = blend(full, (cleared << 4) | cells, cleared)
        level += 1
    return lines, fold(byte_counts(cleared))


@inline
def _clear_lowest_line(game: Tetris, used: int) -> None:
    falling = words(0)
    for row in range(used):
        empty = read(game.rows, row)
        falling |= empty == 0
        write(game.rows, row, blend(falling, read(game.rows, row + 1), empty))


@inline
def empty_row(game: Tetris) -> int:
    return (1 << game.width) - 1


@inline
def _rows_reached(game: Tetris, top: Words) -> int:
    stack = words(game.board[np.uint64(len(game.board) - 1)])
    return min(greatest(larger(top & (top < FAR), stack)), game.height)


@inline
def drop(game: Tetris, piece: int, group: int, bottom: Words, top: Words) -> tuple[int, Words]:
    """Leave each placement's board in `game.rows`. Returns the rows in use, and the eroded cells."""
    used = _rows_reached(game, top)
    lines, cleared = _stamp(game, piece, group, bottom, used)
    write(game.rows, used, words(empty_row(game)))
    for _ in range(greatest(lines)):
        _clear_lowest_line(game, used)
    return used, lines * cleared


@inline
def locate(post: Floats) -> tuple[int, int]:
    """The group and lane of a post-decision state's placement."""
    placement = int(post[len(post) - 1])
    return placement >> 4, placement & (LANES - 1)


@inline
def sticks_out(game: Tetris, top: Words, lane: int) -> bool:
    write(game.lanes, 0, top)
    return bool(game.lanes[np.uint64(lane)] > game.height)


@inline
def _fits_somewhere(game: Tetris, piece: int) -> bool:
    for group in range(group_count(game, piece)):  # noqa: SIM110 (Numba has no generators here)
        if any_set(land(game, piece, group)[1] < game.height + 1):
            return True
    return False


@kernel
def start(game: Tetris, rng: Stream, state: Floats) -> None:
    fill(state, 0.0)
    fill(state[: game.height], empty_row(game))
    state[len(state) - 1] = integers(rng, PIECES)


@kernel
def candidates(game: Tetris, state: Floats, menu: Menu) -> None:
    """The placements that do not lose, at minus their lines; or, if all lose, the first."""
    copy(state, add(menu, 0.0, 0.0))
    piece = unpack(game, state)
    for group in range(group_count(game, piece)):
        bottom, top = land(game, piece, group)
        lines = _stamp(game, piece, group, bottom, _rows_reached(game, top))[0]
        write(game.lanes, group, blend(top > game.height, words(1), 0 - lines))
    count = np.uint64(0)
    for placement in range(game.counts[np.uint64(piece)]):
        cost = game.lanes[placement]
        menu.actions[count], menu.costs[count] = placement, cost
        count += np.uint64(cost <= 0)
    if count == 0:
        menu.actions[0] = menu.costs[0] = 0.0
    menu.count = menu.firsts[1] = max(int(np.int64(count)), 1)


@kernel
def step(game: Tetris, post: Floats, rng: Stream, state: Floats) -> tuple[float, bool]:
    """A placement that sticks out leaves the state as it was."""
    piece = unpack(game, post)
    group, lane = locate(post)
    bottom, top = land(game, piece, group)
    if sticks_out(game, top, lane):
        copy(post[: len(state)], state)
        return 0.0, True
    used = drop(game, piece, group, bottom, top)[0]
    heights, column_bits = words(0), read(game.column_bits, 0)
    for row in range(game.height):
        empty = game.rows[np.uint64(min(row, used) * LANES + lane)]
        state[row] = np.uint16(empty)
        heights = blend((column_bits & empty) == 0, words(row + 1), heights)
    write(game.lanes, 0, heights)
    for column in range(game.width):
        state[np.uint64(game.height + column)] = game.lanes[column]
    game.tally[0] += 1
    state[len(state) - 2] = highest = greatest(heights & ~(column_bits == 0))
    state[len(state) - 1] = integers(rng, PIECES)
    crowded = highest + _FLATTEST > game.height
    return 0.0, game.ends_early and crowded and not _fits_somewhere(game, unpack(game, state))
