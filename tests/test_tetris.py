import itertools
from pathlib import Path

import numpy as np
import pytest

from fastndp import train
from fastndp.core.evaluation import evaluate
from fastndp.core.simulation import new_log, new_simulation, run_to
from fastndp.errors import InputError
from fastndp.models.tetris.model import Tetris
from fastndp.values.features.base import encode_rows

DT10 = [-2.18, 2.42, -2.17, -3.31, 0.95, -2.22, -0.81, -9.65, 1.27]
SIZES = [(10, 10), (10, 20), (4, 1), (4, 5), (5, 3), (7, 17), (13, 8), (16, 20)]
PIECES = [
    ["####", "#/#/#/#"],
    ["##/##"],
    [".#./###", "#./##/#.", "###/.#.", ".#/##/.#"],
    [".##/##.", "#./##/.#"],
    ["##./.##", ".#/##/#."],
    ["#../###", "##/#./#.", "###/..#", ".#/.#/##"],
    ["..#/###", "#./#./##", "###/#..", "##/.#/.#"],
]


def drawn(picture):
    return np.array([[cell == "#" for cell in row] for row in picture.split("/")[::-1]])


def moves(piece, width):
    shapes = enumerate(map(drawn, PIECES[piece]))
    return [(turn, x) for turn, shape in shapes for x in range(width + 1 - shape.shape[1])]


def play(board, piece, rotation, column):
    """The next board, lines, landing height and eroded cells; None if the piece sticks out."""
    height, width = board.shape
    shape = drawn(PIECES[piece][rotation])
    tall = np.vstack([board, np.zeros((4, width), bool)])

    def window(row):
        return tall[row : row + len(shape), column : column + shape.shape[1]]

    row = height
    while row > 0 and not (window(row - 1) & shape).any():
        row -= 1
    if row + len(shape) > height:
        return None
    window(row)[shape] = True
    full = tall.all(axis=1)
    eroded = full.sum() * shape[full[row : row + len(shape)]].sum()
    return tall[~full][:height], full.sum(), row + (len(shape) - 1) / 2, eroded


def heights_of(board):
    return np.array([max(np.flatnonzero(column), default=-1) + 1 for column in board.T])


def holes_of(board):
    return np.argwhere(~board & (np.arange(len(board))[:, None] < heights_of(board))).tolist()


def bertsekas(board, *unused):
    heights = heights_of(board)
    return [*heights, *np.abs(np.diff(heights)), heights.max(), len(holes_of(board))]


def well_depths(board):
    """Of each cell that is in a well."""
    walled = np.pad(board, ((0, 0), (1, 1)), constant_values=True)
    for x in range(board.shape[1]):
        depth = 0
        for y in reversed(range(len(board))):
            in_well = not board[y, x] and (depth or (walled[y, x] and walled[y, x + 2]))
            depth = depth + 1 if in_well else 0
            yield depth


def dellacherie(board, lines, landing, eroded):
    width, wells, holes = board.shape[1], sum(well_depths(board)), holes_of(board)
    walled = np.pad(board, ((0, 0), (1, 1)), constant_values=True)
    capped = np.vstack([np.ones(width, bool), board, np.zeros(width, bool)])
    return [
        landing,
        eroded,
        np.diff(walled, axis=1).sum(),
        np.diff(capped, axis=0).sum(),
        len(holes),
        wells,
        sum(len(list(itertools.takewhile(bool, board[y + 1 :, x]))) for y, x in holes),
        len({y for y, _ in holes}),
        len({step for step in np.diff(heights_of(board)) if abs(step) <= 2}),
    ]


def extended(board, *others):
    def rests(piece):
        undersides = [drawn(picture).argmax(axis=0) for picture in PIECES[piece]]
        windows = np.lib.stride_tricks.sliding_window_view
        return any(0 in np.ptp(windows(heights_of(board), len(u)) - u, axis=1) for u in undersides)

    return [*dellacherie(board, *others), rests(1), rests(3) + rests(4)]


def tall(board, *others):
    steps, depths = np.abs(np.diff(heights_of(board))).tolist(), list(well_depths(board))
    more = [steps.count(0), steps.count(1), depths.count(1), depths.count(3)]
    return [*extended(board, *others), *more, len({x for _, x in holes_of(board)})]


TWINS = {twin.__name__: twin for twin in (bertsekas, dellacherie, extended, tall)}


def random_board(rng, width, height):
    """Ragged or level, sparse or dense, and often with a shaft, so that many lines can clear."""
    top = rng.integers(height + 1)
    heights = top - rng.integers(rng.choice([1, 3, height + 1]), size=width)
    board = (np.arange(height)[:, None] < heights) & (
        rng.random((height, width)) < rng.choice([0.5, 0.9, 1])
    )
    board[rng.integers(height) * rng.integers(2) :, rng.integers(width)] = False
    board[board.all(axis=1), rng.integers(width)] = False
    return board


def features_of(model, on, board, piece):
    """A row for each of the piece's placements."""
    state = model.translation().states(np.append(board, float(piece))[None])[0]
    posts = np.array([[*state, number] for number in range(len(moves(piece, model.width)))])
    view = model.summary(on)
    return encode_rows(view.encode, posts, view.size)


def test_the_worked_board():
    board = drawn(
        "........../" * 4 + "#.......#./##.#....#./#..##.#.#./##.####.#./#.##.####./#.######.#"
    )
    board[2:, 8] = False  # an upright I puts these back
    found = Tetris().features(np.append(board, 0), (1, 8))
    assert found.tolist() == [3.5, 0, 42, 18, 5, 30, 9, 3, 3]
    found = Tetris().features(np.append(board, 0), (1, 8), "bertsekas")
    assert found.tolist() == [6, 5, 2, 5, 4, 3, 4, 2, 6, 1, 1, 3, 3, 1, 1, 1, 2, 4, 5, 6, 5]


@pytest.mark.parametrize("on", TWINS)
@pytest.mark.parametrize(("width", "height"), SIZES)
def test_features_and_choices_match_the_twin(width, height, on):
    model, rng = Tetris(width=width, height=height), np.random.default_rng([width, height])
    weights = rng.integers(-9, 10, model.summary(on).size)  # whole, so that ties are exact
    policy = model.weighted_policy(weights, on)
    for piece in list(range(7)) * (2 if width * height > 100 else 5):
        board, listed = random_board(rng, width, height), moves(piece, width)
        results = [play(board, piece, *move) for move in listed]
        expected = [TWINS[on](*result) if result else 0 * weights for result in results]
        np.testing.assert_array_equal(features_of(model, on, board, piece), expected)
        sums = np.where([result is None for result in results], -np.inf, expected @ weights)
        assert tuple(policy(np.append(board, piece))) == listed[np.argmax(sums)]


def record(model, policy, steps):
    sim = new_simulation(model, policy, 7, log=new_log(model, steps))
    run_to(sim, steps)
    return model.to_public_states(sim.log.states).astype(int), sim.log.costs


@pytest.mark.parametrize(("width", "height"), SIZES)
def test_the_baseline_plays_the_twins_games(width, height):
    model = Tetris(width=width, height=height)
    policy = model.baseline([])
    states, costs = record(model, policy, 60 if height > 10 else 150)
    actions = policy(states)
    for state, action, cost, after in zip(states, actions, costs, states[1:], strict=False):
        board, listed = state[:-1].reshape(height, width) == 1, moves(state[-1], width)
        results = [play(board, state[-1], *move) for move in listed]
        values = [
            r[1] - bertsekas(r[0])[-2:] @ np.array([10, 1]) if r else -np.inf for r in results
        ]
        assert tuple(action) == listed[np.argmax(values)]
        board, lines, *_ = results[np.argmax(values)] or (np.zeros_like(board), 0)
        assert cost == -lines
        if not np.array_equal(after[:-1], board.ravel()):
            assert not after[:-1].any()  # a new game, which needs a piece that fits nowhere
            assert any(not any(play(board, p, *m) for m in moves(p, width)) for p in range(7))


def test_pieces_are_equally_likely_and_the_same_for_every_policy():
    model = Tetris(height=20)
    first = record(model, model.weighted_policy(DT10), 7000)[0]
    second = record(model, model.weighted_policy([-1, 1, -1, -1, -4, -1, 0, 0, 0]), 7000)[0]
    assert (first[:, -1] == second[:, -1]).all() and (first != second).any()
    assert np.abs(np.bincount(first[:, -1]) - 1000).max() < 120


def test_the_published_weights_score_5000_lines():
    result = evaluate(Tetris(), Tetris().weighted_policy(DT10), paths=400, threads=1)
    assert abs(result.mean - 5000) < 3 * result.se < 900
    assert result.unfinished == 0
    assert 0 < 4 * result.parts["pieces"] - 10 * result.mean < 100  # the cells left on the board


def test_games_cut_short_are_reported():
    model = Tetris(height=20)
    result = evaluate(model, model.weighted_policy(DT10), paths=3, steps=1000, threads=1)
    assert result.unfinished == 3 and 380 < result.mean <= 400


@pytest.mark.parametrize(
    ("index", "value", "message"),
    [(3, 2, "0 or 1"), (-1, 7, "piece"), (-1, 0.5, "piece"), (slice(10), 1, "full row")],
)
def test_impossible_states_are_refused(index, value, message):
    state = np.zeros(101)
    state[index] = value
    with pytest.raises(InputError, match=message):
        Tetris().baseline([])(state)


def test_deep_wells_and_four_lines_at_once():
    board = np.ones((20, 5), bool)
    board[:, 0] = board[16:, 4] = board[19, 1] = False
    for piece in range(7):
        results = [play(board, piece, *move) for move in moves(piece, 5)]
        expected = [dellacherie(*result) if result else [0] * 9 for result in results]
        found = features_of(Tetris(width=5, height=20), "dellacherie", board, piece)
        np.testing.assert_array_equal(found, expected)
        assert piece or (found[:, 1].max() == 16 and found[:, 5].max() >= 190)


def test_single_precision_decides_no_near_tie():
    model, state = Tetris(), np.append(np.zeros(100), 1)
    for sign, column in ((1, 8), (-1, 0)):
        weights = np.ones(21)
        weights[10:19], weights[9] = 0, 1 + sign * 1e-12
        assert tuple(model.weighted_policy(weights, "bertsekas")(state)) == (0, column)


def test_default_training_on_a_tall_board_learns_from_games_that_end():
    model = Tetris(width=16, height=20)
    search = {"generations": 6, "population": 40, "paths": 1, "splitting": False}
    sizes = {"paths": 4, "steps": 2000}
    run = train(model, transitions=40_000, search=search, evaluation=sizes, threads=1)
    assert -run.checks["cost"][0] < 1000  # of the 5,000 lines that a check's steps would allow
    assert run.report["unfinished"] > 0 == run.report["baseline_unfinished"]

    post = model.post(np.zeros(321), (0, 3))
    features = model.features(np.zeros(321), (0, 3), "tall")
    assert run.value(post) == pytest.approx(run.value_weights[0] + run.value_weights[1:] @ features)
    for index, value in ((-1, 29), (-2, 7), (20, 500), (0, 2**16)):
        with pytest.raises(InputError):
            run.value(np.where(np.arange(len(post)) == index % len(post), value, post))


@pytest.mark.parametrize(
    ("name", "transitions", "lines"),
    [
        ("lambda-policy-iteration", 1_500_000, 350),
        ("softmax-policy-iteration", 1_000_000, 100),
        ("softmax-td", 2_000_000, 20),
    ],
)
def test_the_examples_learn(name, transitions, lines):
    path = Path(__file__).parents[1] / "examples" / f"tetris-{name}.toml"
    small = {"validation": {"every": 0}, "evaluation": {"paths": 300}, "threads": 1}
    report = train(path, transitions=transitions, **small).report
    assert report["features"] == 22 and report["lines"] > lines > report["baseline_lines"]


def test_bad_sizes_and_weights_are_refused():
    for keys in ({"height": 21}, {"height": 0}, {"width": 3}, {"width": 17}):
        with pytest.raises(InputError, match=next(iter(keys))):
            Tetris(**keys)
    for weights in (DT10[:8], [np.nan] * 9, "DT10"):
        with pytest.raises(InputError, match="weights"):
            Tetris().weighted_policy(weights)
