"""What a user's model may declare beyond its few functions."""

import functools
import inspect
import itertools
import runpy

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import ROOT, logged, quick
from scipy import stats

import fastndp
from fastndp import Model, Summary, gym
from fastndp.methods.exploration import Noise

DEMAND = [0.3, 0.4, 0.3]
PRICES = np.array([4.0, 6.0, 3.0, 8.0])


def start(p, rng, state):
    state[:] = 0


def buy_from_two(p, state, menu):
    for near in range(3):
        for far in range(3 if state.sum() + near < 4 else 1):
            post = menu.add((near, far), (0.0, -3.0 * near - far))
            post[0], post[1] = min(state.sum() + near, 4), far


def sell(p, post, demand, state):
    state[0], state[1] = max(post[0] - demand, 0), post[1]
    return (p.prices[p.period] * min(post[0], demand), 0.0), False


SEASON = Model(
    state_names=["stock", "due"], action_names=["near", "far"], cost_parts=["sales", "buying"],
    start=start, candidates=buy_from_two, transition=sell, events=DEMAND, rewards=True, horizon=4,
    params={"prices": PRICES}, state_bounds=(0, 4), action_bounds=(0, 2),
    check_state=lambda state: "no stock is negative" if state[0] < 0 else None,
)  # fmt: skip


@functools.cache
def best_profit(stock, due, period):
    if period == len(PRICES):
        return 0
    return max(
        sum(
            chance
            * (PRICES[period] * min(have, d) + best_profit(max(have - d, 0), far, period + 1))
            for d, chance in enumerate(DEMAND)
        )
        - 3 * near
        - far
        for near, far in itertools.product(range(3), repeat=2)
        if not far or stock + due + near < 4
        for have in [min(stock + due + near, 4)]
    )


def test_vector_actions_a_horizon_rewards_and_parts_solve_as_by_hand():
    solution, profit = fastndp.solve(SEASON), best_profit(0, 0, 0)
    assert solution.cost == pytest.approx(-profit)
    assert solution.policy([0, 0, 3]).tolist() == [1, 0]
    result = fastndp.evaluate(SEASON, solution.policy)
    assert abs(result.mean - profit) < 3.5 * result.se
    assert result.parts["buying"] < 0 and sum(result.parts.values()) == pytest.approx(result.mean)
    for state, words in (([0, 0, 4], "period"), ([-1, 0, 0], "no stock is negative")):
        with pytest.raises(fastndp.InputError, match=words):
            solution.policy(state)


def test_they_train_and_report_in_their_own_terms():
    run = fastndp.train(SEASON, baseline=lambda state: (1, 0))
    assert -fastndp.exact_cost(SEASON, run.policy) > 0.99 * best_profit(0, 0, 0)
    assert run.report["reward"] == -run.report["cost"] > run.report["baseline_reward"]
    columns = fastndp.simulate(SEASON, run.policy, paths=2).columns()
    assert list(columns)[2:] == ["stock", "due", "period", "near", "far", "reward"]
    assert columns["period"].tolist() == [0, 1, 2, 3] * 2


def test_they_make_an_environment():
    env = gym.make(SEASON)
    check_env(env)
    env.reset(seed=1)
    assert env.action_space.nvec.tolist() == [3, 3] and env.step([0, 2])[1] == -2
    assert [env.step([0, 0])[2] for _ in range(3)] == [False, False, True]


def order_plainly(p, state, menu):
    for order in range(7):
        post = menu.add(order, order)
        post[0], post[1] = state[0], order


def order_by_varying(p, state, menu):
    menu.add(0, 0)[0] = state[0]
    for order in range(1, 7):
        menu.vary(order, order)


def restock(p, post, rng, state):
    left = post[0] - rng.poisson(2)
    state[0] = min(max(left, 0) + post[1], 15)
    return max(left, -9 * left), False


def nudge(p, state, post, scale, rng):
    post[1] = 6 * rng.integers(2)
    return post[1]


def shop(**more):
    sizes = {"state_size": 1, "post_size": 2}
    return Model(**{"candidates": order_plainly, **sizes, **more}, start=start, step=restock)


@pytest.mark.parametrize("features", ["rbf", "polynomial"])
def test_an_action_slot_changes_no_value_and_no_decision(features):
    slotted = shop(candidates=order_by_varying, action_slot=1, controlled=())
    settings = quick(features=features, recipe="plain", search={"generations": 0})
    runs = [fastndp.train(model, **settings) for model in (shop(), slotted)]
    posts, states = np.indices((10, 7)).reshape(2, -1).T, np.arange(16)[:, None]
    np.testing.assert_allclose(*(run.value(posts) for run in runs), rtol=1e-4)
    assert (runs[0].policy(states) == runs[1].policy(states)).all()
    assert len(set(runs[0].policy(states))) > 2


def test_vary_needs_an_action_slot():
    with pytest.raises(fastndp.InputError, match="needs an action_slot"):
        shop(candidates=order_by_varying).check()


def test_perturb_explores_and_is_charged():
    model = shop(perturb=nudge, baseline=lambda state: 2)
    explore = Noise().build(model, np.zeros(0), 1)
    log = logged(model, fastndp.baseline(model), 300, explore=explore)
    assert set(log.posts[:, 1]) == {0, 6}
    stock, left = log.posts[:-1, 0], log.states[1:, 0] - log.posts[:-1, 1]
    plain = (left > 0) & (log.states[1:, 0] < 15) & (stock > 0)
    assert (log.costs[:-1] - log.posts[:-1, 1] == left)[plain].all() and plain.sum() > 30


def position(p, post, out):
    out[0] = post.sum()
    out[1] = out[0] ** 2


def vertex(p, state, weights, menu):
    best, least = 0, np.inf
    for order in range(7):
        total = state[0] + order
        score = order + weights[0] * total + weights[1] * total**2
        if score < least:
            best, least = order, score
    post = menu.add(best, best)
    post[0], post[1] = state[0], best


def test_a_summary_may_decide_for_itself():
    summaries = {"listed": Summary(position, 2), "own": Summary(position, 2, decide=vertex)}
    model, states = shop(summaries=summaries), np.arange(16)[:, None]
    settings = quick(transitions=0, weights=[5, -13, 1], recipe="plain", search={"generations": 0})
    runs = [
        fastndp.train(model, features={"kind": "custom", "on": on}, **settings) for on in summaries
    ]
    for run in runs:
        assert (run.policy(states) == np.maximum(6 - states[:, 0], 0)).all()


def test_a_summary_may_not_lead_a_built_in_model_astray():
    def decide(p, state, weights, menu):
        menu.add(-1.0)[:-1] = state

    def step(p, post, rng, state):
        state[:] = -1
        return 0.0, False

    for part in ({"decide": decide}, {"step": step}):
        model = fastndp.LostSales().with_summaries(own=Summary(position, 2, **part))
        with pytest.raises(fastndp.InputError, match=r"of summary 'own'.*none negative"):
            model.check()


def test_symmetry_places_the_centres():
    model = shop(symmetrise=lambda posts: posts * 0 + posts.mean(axis=1, keepdims=True))
    run = fastndp.train(model, **quick(features={"kind": "rbf", "symmetric": True}))
    assert not np.ptp(run.record.features[0]["centres"], axis=1).any()


def test_a_users_lost_sales_is_as_good_as_the_built_in():
    own, built_in = runpy.run_path(str(ROOT / "examples" / "lost_sales.py"))["make"](3), 6.531371
    policy = fastndp.train(own).policy
    assert fastndp.exact_cost(fastndp.LostSales(lead_time=3), policy.__call__) < 1.0002 * built_in


LAWS = [
    stats.uniform(), stats.uniform(2, 3), stats.randint(0, 5), stats.randint(-2, 3), stats.norm(),
    stats.norm(3, 2), stats.lognorm(0.5, scale=np.e), stats.expon(scale=3),
    stats.gamma(0.4, scale=2), stats.gamma(7), stats.beta(2, 3), stats.geom(0.3), stats.poisson(4),
    stats.poisson(1200.5), stats.binom(9, 0.8), stats.binom(5000, 0.3), stats.nbinom(2.5, 0.4),
    stats.binom(2, 0.5), stats.binom(2, 0.5), stats.poisson(30), stats.norm(1, 1),
]  # fmt: skip


def draw_all(p, post, rng, state):
    state[0], state[1], state[2] = rng.uniform(), rng.uniform(2, 5), rng.integers(5)
    state[3], state[4], state[5] = rng.integers(-2, 3), rng.normal(), rng.normal(3, scale=2)
    state[6], state[7], state[8] = rng.lognormal(1, 0.5), rng.exponential(3), rng.gamma(0.4, 2)
    state[9], state[10], state[11] = rng.gamma(7), rng.beta(2, 3), rng.geometric(0.3)
    state[12], state[13] = rng.poisson(lam=4), rng.poisson(1200.5)
    state[14], state[15] = rng.binomial(9, 0.8), rng.binomial(5000, 0.3)
    state[16], state[17] = rng.negative_binomial(2.5, 0.4), rng.choice(p.coins)
    state[18], state[19] = rng.choice(3, p=p.coins), rng.choice(p.table)
    state[20] = rng.normal(loc=1, size=3)[2]
    return 0.0, False


def test_each_draw_follows_its_law():
    params = {"coins": [0.25, 0.5, 0.25], "table": fastndp.Distribution(stats.poisson(30))}
    model = Model(state_size=len(LAWS), start=start, step=draw_all, params=params)
    draws = fastndp.simulate(model, lambda state: 0, steps=40_001).states[0, 1:]
    for at, law in enumerate(LAWS):
        points = law.ppf(np.linspace(0.005, 0.995, 50))
        seen = (draws[:, at, None] <= points).mean(axis=0)
        assert np.abs(seen - law.cdf(points)).max() < 0.01, at


def test_help_shows_the_real_signature():
    assert {"start", "horizon", "transition"} <= set(inspect.signature(Model).parameters)
