import naive
import numpy as np
import pytest
from helpers import logged, quick

import fastndp
from fastndp.methods.exploration import Noise
from fastndp.settings.targets import read_target
from fastndp_kernels.lowlevel.structs import run_closure


def random_retailer(seed):
    rng = np.random.default_rng(seed)
    return fastndp.Retailer(
        stores=int(rng.integers(1, 14)),
        warehouse_delay=seed % 3 * 2 - (seed % 3 > 0),
        store_delay=seed // 3 % 4,
        production_capacity=int(rng.integers(5, 150)),
        warehouse_capacity=int(rng.integers(20, 400)),
        store_capacity=int(rng.integers(5, 60)),
        wait_probability=rng.uniform(),
        special_delivery_cost=rng.uniform(0, 9),
        warehouse_storage_cost=rng.uniform(0, 3),
        demand_mean=rng.uniform(-2, 12),
        demand_std=rng.uniform(1, 15),
        storage_charged=["end_of_day", "after_demand"][seed % 2],
    )


def assert_feasible(model, log):
    for state, post in zip(log.states, log.posts, strict=True):
        (warehouse, stores), (_, stores_before) = (
            naive.sites(model, post),
            naive.sites(model, state),
        )
        shipments = stores[:, -1] - stores_before[:, -1]
        order = post.sum() - state.sum()
        assert 0 <= order <= model.production_capacity
        assert shipments.min() >= 0 and shipments.sum() <= state[0]
        assert warehouse.sum() <= model.warehouse_capacity
        assert stores.sum(axis=1).max() <= model.store_capacity
        assert (post == np.rint(post)).all()
        assert (naive.retailer_post(model, state, np.array([order, *shipments])) == post).all()


@pytest.mark.parametrize(
    ("preset", "charged", "levels", "cost", "se"),
    [
        ("retailer-small", "end_of_day", (10, 22), 51.7782, 0),
        ("retailer-small", "end_of_day", (10, 16), 56.0500, 0),
        ("retailer", "end_of_day", (250, 22), 1294.4, 0.3),
        ("retailer", "end_of_day", (330, 23), 1439.0, 0.1),
        ("retailer", "end_of_day", (250, 12), 1329.6, 0.3),
        ("retailer-46", "end_of_day", (470, 18), 1445.4, 0.4),
        ("retailer-46", "end_of_day", (460, 22), 1454.3, 0.4),
        ("retailer", "after_demand", (250, 28), 900.4, 0.2),
        ("retailer-46", "after_demand", (480, 27), 1126.1, 0.4),
    ],
)
def test_known_s_type_costs(preset, charged, levels, cost, se):
    model, _ = read_target(preset, {"model": {"storage_charged": charged}})
    result = fastndp.evaluate(model, fastndp.baseline(model, levels))
    assert abs(result.mean - cost) < 3.5 * np.hypot(result.se, se)
    assert sum(result.parts.values()) - result.parts["fill rate"] == pytest.approx(result.mean)


@pytest.mark.parametrize("search", ["pattern", "exhaustive"])
def test_tuning_finds_the_best_s_type_cost(search):
    model = fastndp.Retailer()
    tuned, known = fastndp.baseline(model, search=search), fastndp.baseline(model, (250, 22))
    assert fastndp.compare(model, tuned, known).difference.mean < 1


@pytest.mark.parametrize("seed", range(12))
def test_days_follow_the_twin_and_conserve_stock(seed):
    model = random_retailer(seed)
    levels = model.first_levels() // 1.3
    policy = fastndp.baseline(model, levels)
    log = logged(model, policy, 80, key=seed)
    assert_feasible(model, log)
    for day, (state, post) in enumerate(zip(log.states[:-1], log.posts, strict=False)):
        action = naive.order_up_to(model, state, *levels)
        assert (policy(state) == action).all()
        after, cost, taken = naive.retailer_day(model, post, naive.uniforms(seed, 0, day))
        assert (after == log.states[day + 1]).all()
        assert log.costs[day] == pytest.approx(cost)
        assert log.states[day + 1].sum() == state.sum() + action[0] - taken


@pytest.mark.parametrize("seed", range(12))
def test_candidates_are_the_distinct_outcomes_of_the_grid(seed):
    model = random_retailer(seed)
    model = model.with_control_ranges(model.first_levels() / 1.5)
    menu, candidates = model.layout.menu(), model.candidates()
    model.baseline(model.first_levels()).kernel().candidates = candidates  # compiles it
    for state in logged(model, fastndp.baseline(model, model.first_levels() // 1.3), 12).states:
        menu.rows = menu.count = 0
        run_closure(candidates, state, menu)
        posts = menu.posts[menu.row_of[: menu.count]]
        posts[:, model.warehouse_delay] = menu.actions[: menu.count]
        expected = {
            tuple(naive.retailer_post(model, state, naive.order_up_to(model, state, up_to, level)))
            for up_to in model.warehouse_levels
            for level in model.store_levels
        }
        assert sorted(map(tuple, posts)) == sorted(expected)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("rule", ["control", "levels"])
def test_learned_and_perturbed_controls_are_feasible(seed, rule):
    run = fastndp.train(random_retailer(seed), **quick(validation={"fall_back": False}))
    noise = Noise(rule=rule, scale=3).build(run.model, run.baseline.parameters, 1)
    for explore in (None, noise):
        assert_feasible(run.model, logged(run.model, run.policy, 100, explore=explore))


@pytest.mark.parametrize(
    ("index", "value", "cause"),
    [
        (0, -1, "none negative"),
        (0, 0.5, "whole numbers"),
        (0, np.nan, "NaN"),
        (0, 1001, "warehouse_capacity"),
        (2, 1, "last slot"),
        (3, 101, "store_capacity"),
    ],
)
def test_impossible_states_are_refused(index, value, cause):
    states = np.zeros((3, 33))
    states[1, index] = value
    with pytest.raises(fastndp.InputError, match=f"state 1: .*{cause}"):
        fastndp.baseline(fastndp.Retailer(), (250, 22))(states)


@pytest.mark.parametrize("state", [np.zeros(32), np.zeros((2, 34)), np.zeros((1, 1, 33)), "x", 3])
def test_misshapen_states_are_refused(state):
    with pytest.raises(fastndp.InputError, match="state"):
        fastndp.baseline(fastndp.Retailer(), (250, 22))(state)
