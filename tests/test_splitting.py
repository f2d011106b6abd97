import numpy as np
import pytest
from helpers import quick

import fastndp

TOP, DT10 = 24, [-2.18, 2.42, -2.17, -3.31, 0.95, -2.22, -0.81, -9.65, 1.27]


def start(p, rng, state):
    state[0] = 0


def candidates(p, state, menu):
    menu.add(0)[0] = state[0]


def transition(p, post, event, state):
    state[0] = max(post[0] + (-1, 1, 3)[event], 0)
    return 1 + post[0] + p.fine * (state[0] >= p.top), state[0] >= p.top


def danger(p, state):
    return p.unit * state[0] ** 2 - 7


def walk(**keys):
    params = {"top": TOP, "unit": 1.0, "fine": 1e7, "moves": [0.84, 0.12, 0.04]}
    parts = {"start": start, "candidates": candidates, "transition": transition, "danger": danger}
    model = fastndp.Model(state_size=1, episodic=True, events="moves", params=params, **parts)
    return model.with_keys(keys)


def exact(costs):
    moves = np.zeros((TOP, TOP + 3))
    for at in range(TOP):
        np.add.at(moves[at], [max(at - 1, 0), at + 1, at + 3], [0.84, 0.12, 0.04])
    return np.linalg.solve(np.eye(TOP) - moves[:, :TOP], costs)[0]


def stay(state):
    return 0


def test_a_walk_that_lasts_a_hundred_million_steps():
    found = fastndp.evaluate(walk(), stay, splitting=True, paths=60, steps=100_000)
    length, cost = exact(np.ones(TOP)), exact(1.0 + np.arange(TOP)) + 1e7
    assert length > 1e8 and found.bound is None and found.se < 0.05 * cost
    assert abs(found.mean - cost) < 3 * found.se
    assert abs(found.details["length"] - length) < 3 * found.details["length_se"]


def test_errors_are_honest():
    model, cost = walk(fine=0.0), exact(1.0 + np.arange(TOP))
    options = {"splitting": True, "paths": 30, "steps": 20_000}
    found = [fastndp.evaluate(model, stay, seed=seed, **options) for seed in range(20)]
    scores = np.array([(each.mean - cost) / each.se for each in found])
    assert abs(scores.mean()) < 0.8 and 0.55 < scores.std() < 1.6


def test_neither_the_dangers_unit_nor_the_threads_matter():
    options = {"splitting": True, "paths": 8, "steps": 20_000}
    first = fastndp.evaluate(walk(), stay, threads=1, **options)
    assert fastndp.evaluate(walk(unit=1e-6), stay, threads=3, **options).mean == first.mean


@pytest.mark.parametrize("top", [15_000, 10**9])
def test_an_end_that_comes_with_age_is_not_estimated(top):
    with pytest.raises(fastndp.RunError, match="splitting cannot measure"):
        ageing = walk(moves=[0.0, 0.5, 0.5], top=top)
        fastndp.evaluate(ageing, stay, splitting=True, paths=20, steps=10_000)


def test_short_episodes_are_played_whole():
    assert not fastndp.evaluate(walk(top=4), stay).by_splitting


def test_mistakes():
    with pytest.raises(fastndp.InputError, match="no measure of danger"):
        fastndp.evaluate(fastndp.LostSales(), stay, splitting=True)
    with pytest.raises(fastndp.InputError, match="no measure of danger"):
        fastndp.train("lost-sales", search={"splitting": True})
    with pytest.raises(fastndp.InputError, match="discount"):
        fastndp.evaluate(walk(), stay, splitting=True, discount=0.9)
    with pytest.raises(fastndp.InputError, match="danger needs episodic"):
        fastndp.Model(state_size=1, start=start, step=transition, danger=danger)


def test_tetris_agrees_with_whole_games():
    model = fastndp.Tetris(height=8)
    policy = model.weighted_policy(DT10)
    whole = fastndp.evaluate(model, policy, paths=1500)
    split = fastndp.evaluate(model, policy, splitting=True, paths=30, steps=60_000)
    assert abs(whole.mean - split.mean) < 3 * np.hypot(whole.se, split.se) < 0.15 * whole.mean
    assert split.parts["pieces"] == pytest.approx(split.details["length"])


def test_a_long_game_is_compared_with_a_short_one():
    model = fastndp.Tetris(height=16)
    pair = fastndp.compare(model, model.weighted_policy(DT10), fastndp.baseline(model), paths=3)
    assert pair.first.by_splitting and not pair.second.by_splitting
    assert 3e5 < pair.difference.mean < 3e6


def test_the_full_board_is_searched_by_splitting():
    settings = quick(search={"generations": 6, "population": 12, "steps": 5000}, transitions=20_000)
    run = fastndp.train(fastndp.Tetris(height=20), **settings)
    assert run.record.search_costs.min() < -1e4  # more lines than any policy had steps for
