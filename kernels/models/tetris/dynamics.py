"""Tetris on bitboards, sixteen placements at a time: a lane each, a vector a row.

A state holds each row's empty cells as bits (from the bottom row, and from the left column at
bit 0), then each column's height, the greatest height and the piece. A post-decision state appends
the number of a placement. The board that it leads to exists only in vectors, so a menu has one row.
"""

import numpy as np

from fastndp_kernels.engine.menu import Menu, add
from fastndp_kernels.engine.streams import Stream, integers
from fastndp_kernels.lowlevel.arrays import Floats, Ints, fill
from fastndp_kernels.lowlevel.bits import (
    LANES,
    Shorts,
    Words,
    any_set,
    blend,
    byte_counts,
    doubles,
    fold,
    greatest,
    larger,
    read,
    words,
    write,
)
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.intrinsics import keep_rolled
from fastndp_kernels.lowlevel.simd import copy, load, store
from fastndp_kernels.lowlevel.structs import Struct

PIECES = 7
GROUPS = 4  # of LANES placements, for each piece
# The vectors that describe a group. SHAPE has four bits a row, from the bottom, and multiplying
# by SHIFT moves a row to its column. From UNDERSIDE on, a vector for each column of the board
# says how far above the piece's bottom row it begins there (FAR if it is not there). Spare lanes
# have a HEIGHT of FAR, so they never fit.
SHAPE, SHIFT, HEIGHT, UNDERSIDE = range(4)
GROUP_VECTORS = UNDERSIDE + LANES
FAR = 100
_FLATTEST, _TALLEST = 2, 4  # every piece can lie in two rows, and none stands in five


class Tetris(Struct):
    width: int
    height: int
    counts: Ints  # of each piece's placements
    groups: Shorts
    column_bits: Shorts
    numbers: Floats  # 0, 1, 2, ...
    # Whether a game ends on drawing a piece that fits nowhere, not on placing it. The score is the
    # same, and a learner then values the end at exactly 0, where it would fit the overflowed board.
    ends_early: bool
    ceiling: int  # a game also ends once the stack is higher than this
    tally: Floats  # pieces placed
    board: Shorts  # scratch: a state's rows and heights
    rows: Shorts  # scratch: the boards that a group leads to, a vector a row, between two spares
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
def row_at(game: Tetris, row: int) -> Words:
    """The empty cells of a row, in the boards that `drop` left."""
    return read(game.rows, row + 1)


@inline
def _stamp(
    game: Tetris, piece: int, group: int, bottom: Words, used: int, keep: bool
) -> tuple[Words, Words]:
    """Put the pieces into the lowest rows. Returns the lines, and each piece's cells in them.

    With `keep`, it writes those rows less the lowest line, each a turn late.
    """
    first = _group_start(piece, group)
    shape, shift = read(game.groups, first + SHAPE), read(game.groups, first + SHIFT)
    lines = cleared = level = last = words(0)
    for row in range(used):
        keep_rolled()
        below = bottom > level
        cells = shape & 15 & ~below
        shape = blend(below, shape, shape >> 4)
        empty = words(game.board[row]) ^ (cells * shift)
        if keep:
            write(game.rows, row, blend(lines == 0, last, empty))
        lines -= empty == 0
        cleared = blend(empty == 0, (cleared << 4) | cells, cleared)
        level, last = level + 1, empty
    if keep:
        write(game.rows, used, blend(lines == 0, last, words(empty_row(game))))
    return lines, fold(byte_counts(cleared))


@inline
def _clear_lowest_line(game: Tetris, used: int) -> None:
    write(game.rows, used + 1, words(empty_row(game)))
    falling = words(0)
    for row in range(used):
        keep_rolled()
        falling |= row_at(game, row) == 0
        write(game.rows, row + 1, blend(falling, row_at(game, row + 1), row_at(game, row)))


@inline
def empty_row(game: Tetris) -> int:
    return (1 << game.width) - 1


@inline
def _stack(game: Tetris) -> int:
    return int(game.board[np.uint64(len(game.board) - 1)])


@inline
def drop(game: Tetris, piece: int, group: int, bottom: Words, top: Words) -> tuple[int, Words]:
    """Leave the placements' boards in `game.rows`. Returns the rows in use, and eroded cells."""
    used = min(greatest(larger(top & (top < FAR), words(_stack(game)))), game.height)
    lines, cleared = _stamp(game, piece, group, bottom, used, True)
    if any_set(lines > 1):
        for _ in range(greatest(lines) - 1):
            _clear_lowest_line(game, used)
    return used, lines * cleared


@inline
def locate(post: Floats) -> tuple[int, int]:
    """The group and lane of a post-decision state's placement."""
    placement = int(post[len(post) - 1])
    return placement >> 4, placement & (LANES - 1)


@inline
def lane_of(game: Tetris, vector: Words, lane: int) -> int:
    write(game.lanes, 0, vector)
    return int(game.lanes[np.uint64(lane)])


@inline
def lines_of(game: Tetris, post: Floats) -> int:
    piece = unpack(game, post)
    group, lane = locate(post)
    bottom, top = land(game, piece, group)
    lines = _stamp(game, piece, group, bottom, game.height, False)[0]
    return lane_of(game, lines & ~(top > game.height), lane)


@inline
def _fits_somewhere(game: Tetris, piece: int) -> bool:
    for group in range(group_count(game, piece)):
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
    can_fill = min(_stack(game) + (game.width == 4), game.height)  # a flat I fills a row of 4
    for group in range(group_count(game, piece)):
        bottom, top = land(game, piece, group)
        lines = _stamp(game, piece, group, bottom, can_fill, False)[0]
        write(game.lanes, group, blend(top > game.height, words(1), 0 - lines))
    if _stack(game) + _TALLEST <= game.height:  # none loses, and this loop vectorises
        menu.count = menu.firsts[1] = game.counts[np.uint64(piece)]
        for first in range(0, menu.count, LANES):
            store(menu.actions, first, load(game.numbers, first, LANES))
            store(menu.costs, first, doubles(read(game.lanes, first >> 4)))
        return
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
    bottom, first = lane_of(game, land(game, piece, group)[0], lane), _group_start(piece, group)
    top = bottom + game.groups[np.uint64((first + HEIGHT) * LANES + lane)]
    copy(post[: len(state)], state)
    if top > game.height:
        return 0.0, True
    shape = np.int64(game.groups[np.uint64((first + SHAPE) * LANES + lane)])
    shift = game.groups[np.uint64((first + SHIFT) * LANES + lane)]
    for row in range(_TALLEST):
        game.board[np.uint64(bottom + row)] ^= ((shape >> 4 * row) & 15) * shift
    heights, level, column_bits = words(0), words(0), read(game.column_bits, 0)
    kept = np.uint64(0)
    for row in range(max(top, _stack(game))):
        keep_rolled()
        empty = game.board[row]
        state[row] = empty_row(game)
        if empty:
            state[kept] = np.uint16(empty)
            kept, level = kept + np.uint64(1), level + 1
            heights = larger(heights, level & ((column_bits & empty) == 0))
    write(game.lanes, 0, heights)
    for column in range(game.width):
        state[np.uint64(game.height + column)] = game.lanes[column]
    game.tally[0] += 1
    state[len(state) - 2] = highest = greatest(heights & ~(column_bits == 0))
    state[len(state) - 1] = integers(rng, PIECES)
    if highest > game.ceiling:
        return 0.0, True
    crowded = highest + _FLATTEST > game.height
    return 0.0, game.ends_early and crowded and not _fits_somewhere(game, unpack(game, state))


@kernel
def danger(game: Tetris, state: Floats) -> float:
    """The mean height, a share of the roughness, and half the rows that have a hole.

    Splitting on this needs a third as many steps as on the greatest height.
    """
    heights, holed, covered = state[game.height : game.height + game.width], 0, 0
    total = heights[0]
    for column in range(1, game.width):
        keep_rolled()
        total += heights[column] + abs(heights[column] - heights[column - 1])
    for row in range(int(state[len(state) - 2]) - 1, -1, -1):
        keep_rolled()
        empty = int(state[np.uint64(row)])
        holed, covered = holed + (empty & covered != 0), covered | ~empty
    return total / game.width + holed / 2
