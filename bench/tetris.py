"""Tetris decisions with the nine features, against a plain Numba array board.

Run `python bench/tetris.py`. Both sides get the same pieces and must play the same moves.
"""

import time
from typing import Any

import numba
import numpy as np

from bench import timing
from fastndp.core.simulation import new_log, new_simulation
from fastndp.models.tetris.model import Tetris, piece_cells, placements
from fastndp_kernels.engine import loop

# DT-10 in 128ths: every sum is then exact, so both sides break ties alike.
WEIGHTS = (
    np.round(np.array([-2.18, 2.42, -2.17, -3.31, 0.95, -2.22, -0.81, -9.65, 1.27]) * 128) / 128
)
TARGET = 15.0


@numba.njit(inline="always")
def _place(
    board: np.ndarray, top: int, cells: np.ndarray, bottom: int, column: int
) -> tuple[int, int]:
    """Put the piece in and clear lines. Returns the rows in use, and the eroded cells."""
    width, lines, own = board.shape[1], 0, 0
    for cell in range(4):
        board[bottom + cells[cell, 0], column + cells[cell, 1]] = 1
    top = max(top, bottom + cells[3, 0] + 1)
    for row in range(bottom + cells[3, 0], bottom - 1, -1):
        x = 0
        while x < width and board[row, x]:
            x += 1
        if x == width:
            lines += 1
            for cell in range(4):
                own += bottom + cells[cell, 0] == row
            top -= 1
            for y in range(row, top):
                for x in range(width):
                    board[y, x] = board[y + 1, x]
            for x in range(width):
                board[top, x] = 0
    return top, lines * own


@numba.njit(inline="always")
def _board_value(board: np.ndarray, top: int, heights: np.ndarray, weights: np.ndarray) -> float:
    """One branch-free pass over the rows in use. It also finds the heights."""
    height, width = board.shape
    across, up, holes, wells, depth, holed = 2 * (height - top), 0, 0, 0, 0, 0
    for x in range(width):
        above = covered = run = well = stack = 0
        for y in range(top - 1, -1, -1):
            full = int(board[y, x])
            left = int(board[y, x - 1]) if x > 0 else 1
            right = int(board[y, x + 1]) if x < width - 1 else 1
            empty = 1 - full
            across += 2 * (empty & left)
            up += full ^ above
            holes += empty & covered
            holed |= (empty & covered) << y
            depth += run & -empty
            run = (run + 1) & -full
            well = (well + ((well > 0) | (left & right))) & -empty
            wells += well
            above, covered = full, covered | full
            stack += covered
        up += 1 - above
        heights[x] = stack
    seen = diversity = holed_rows = 0
    for x in range(width - 1):
        step = heights[x + 1] - heights[x]
        seen |= (abs(step) <= 2) << ((step + 2) & 7)
    for bit in range(5):
        diversity += (seen >> bit) & 1
    for y in range(top):
        holed_rows += (holed >> y) & 1
    value = weights[2] * across + weights[3] * up + weights[4] * holes + weights[5] * wells
    return value + weights[6] * depth + weights[7] * holed_rows + weights[8] * diversity


@numba.njit
def array_board(
    height: int,
    width: int,
    shapes: np.ndarray,
    moves: np.ndarray,
    weights: np.ndarray,
    pieces: np.ndarray,
    fresh: np.ndarray,
) -> np.ndarray:
    """The number of the placement played at each turn. `fresh` marks a game's first turn."""
    board, trial = np.zeros((height, width), np.uint8), np.zeros((height, width), np.uint8)
    heights, scratch = np.zeros(width, np.int64), np.zeros(width, np.int64)
    source, target = board.ravel(), trial.ravel()
    played, top = np.zeros(len(pieces), np.int64), 0
    for turn, piece in enumerate(pieces):
        if fresh[turn]:
            board[:], heights[:], top = 0, 0, 0
        best, best_value, best_bottom = 0, -np.inf, 0
        for number in range(moves.shape[1]):
            rotation, column = moves[piece, number, 0], moves[piece, number, 1]
            if rotation < 0:
                break
            cells, bottom = shapes[piece, rotation], 0
            for cell in range(4):
                bottom = max(bottom, heights[column + cells[cell, 1]] - cells[cell, 0])
            if bottom + cells[3, 0] >= height:
                continue
            for index in range(len(source)):
                target[index] = source[index]
            used, eroded = _place(trial, top, cells, bottom, column)
            value = weights[0] * (bottom + cells[3, 0] / 2) + weights[1] * eroded
            value += _board_value(trial, used, scratch, weights)
            if value > best_value:
                best, best_value, best_bottom = number, value, bottom
        rotation, column = moves[piece, best, 0], moves[piece, best, 1]
        top = _place(board, top, shapes[piece, rotation], best_bottom, column)[0]
        _board_value(board, top, heights, weights)
        played[turn] = best
    return played


def _race(model: Tetris, decisions: int, rounds: int) -> dict[str, Any]:
    policy = model.weighted_policy(WEIGHTS)
    logged = new_simulation(model, policy, 1, log=new_log(model, decisions))
    loop.advance(logged, decisions)
    states = logged.log.states
    pieces, fresh = states[:, -1].astype(np.int64), ~model.to_public_states(states)[:, :-1].any(1)
    shapes = np.array([[np.argwhere(piece_cells(p, r)) for r in range(4)] for p in range(7)])
    given = (model.height, model.width, shapes, placements(model.width), WEIGHTS, pieces, fresh)
    if not np.array_equal(array_board(*given), logged.log.posts[:, -1]):
        raise AssertionError("the two sides played different moves")

    ours = theirs = np.inf
    for _ in range(rounds):
        sim = new_simulation(model, policy, 1)
        began = time.thread_time()
        loop.advance(sim, decisions)
        between = time.thread_time()
        array_board(*given)
        ours, theirs = min(ours, between - began), min(theirs, time.thread_time() - between)
    work = f"Tetris {model.width}×{model.height}, nine features, {decisions:,} decisions"
    return timing.row(work, ours, "plain Numba array board", theirs, TARGET)


def run(quick: bool) -> list[dict[str, Any]]:
    decisions, rounds = (20_000, 3) if quick else (100_000, 7)
    return [_race(Tetris(height=height), decisions, rounds) for height in (10, 20)]


if __name__ == "__main__":
    for row in run(quick=False):
        print("{work}: {ours:.3f} s against {theirs:.3f} s, {ratio:.1f}×".format(**row))
