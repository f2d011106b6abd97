import itertools

import naive
import numpy as np
import pytest
from helpers import before_learning, logged, quick

import fastndp
from fastndp.core.sampling import Window
from fastndp.models.retailer.marginal import _Shape
from fastndp.values.features.base import encode_rows
from fastndp.values.features.polynomial import ordered_monomials
from fastndp_kernels.engine import loop
from fastndp_kernels.lowlevel.structs import run_closure

RETAILER, LOST_SALES = fastndp.Retailer(stores=3), fastndp.LostSales()
MAPS = [
    (RETAILER, {"kind": "rbf", "gaussians": 5}),
    (RETAILER, {"kind": "rbf", "gaussians": 130, "centres": "normal"}),
    (RETAILER, {"kind": "rbf", "width": 8}),
    (RETAILER, {"kind": "rbf", "width": 3000}),
    (RETAILER, {"kind": "rbf", "on": "totals"}),
    (fastndp.Retailer(stores=2, warehouse_delay=0, store_delay=0), "rbf"),
    (fastndp.Machines(machines=3), "rbf"),
    (RETAILER, "linear"),
    (RETAILER, "quadratic"),
    (RETAILER, [{"kind": "rbf"}, {"kind": "quadratic", "on": "totals"}, {"kind": "linear"}]),
    (LOST_SALES, {"kind": "polynomial", "degree": 4}),
    (LOST_SALES, "projection"),
    (fastndp.LostSales(lead_time=1), "table"),
]


def prepared(model, features, **settings):
    return before_learning(model, quick(features=features, **settings)).training


def features_of(job, posts):
    phi = encode_rows(job.value.term.encode, posts, job.value.size - job.value.constant)
    return np.insert(phi, 0, 1, axis=1) if job.value.constant else phi


@pytest.mark.parametrize(("model", "features"), MAPS)
def test_scores_and_choices_are_those_of_the_encoded_features(model, features):
    job, rng = prepared(model, features), np.random.default_rng(0)
    weights = 1e5 * rng.normal(size=job.value.size)
    kernel, states = job.greedy(weights).kernel(), job.record.pilot_states[:150]
    menu = kernel.menu
    for state in states:
        menu.rows = menu.count = 0
        run_closure(kernel.candidates, state, menu)
        posts = menu.posts[menu.row_of[: menu.count]]
        if menu.action_slot >= 0:
            posts[:, menu.action_slot] = menu.actions[: menu.count]
        exact = features_of(job, posts) @ weights
        menu.scores[:] = 0
        error = run_closure(kernel.features.score, menu, kernel.weights[job.value.constant :])
        assert np.ptp(menu.scores[: menu.count] - exact) <= 2 * error + 1e-6
        chosen = np.zeros((1, posts.shape[1]))
        loop.decide(kernel, state[None].copy(), chosen, np.zeros((1, 1)))
        best = (exact + menu.costs[: len(exact)]).min()
        assert features_of(job, chosen)[0] @ weights + menu.cost == pytest.approx(best, abs=1e-7)


def test_gaussians_match_their_formula_and_take_given_centres():
    centres = np.random.default_rng(1).uniform(0, 12, (40, 5))
    job = prepared(LOST_SALES, {"kind": "rbf", "at": centres, "width": 3})
    posts = job.record.pilot_posts
    expected = naive.gaussians(posts, centres, 3)
    np.testing.assert_allclose(features_of(job, posts)[:, 1:], expected, rtol=1e-12)


def test_actions_beyond_the_table_of_factors_are_scored_in_full():
    model = fastndp.LostSales(lead_time=1, demand="geometric", demand_mean=60, shortage_cost=1e5)
    job = prepared(model, "rbf")
    job.record.features[0]["action_range"][:] = 0
    del job.value
    weights = np.random.default_rng(2).normal(size=job.value.size)
    posts = np.array([[10.0, order] for order in range(model.order_limit + 1)])
    assert job.greedy(weights)([10]) == np.argmin(features_of(job, posts) @ weights)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_polynomials_are_all_the_monomials(degree):
    job = prepared(LOST_SALES, {"kind": "polynomial", "degree": degree, "standardise": False})
    primes = [2, 3, 5, 7, 11]
    expected = [
        np.prod(factors)
        for each in range(degree + 1)
        for factors in itertools.combinations_with_replacement(primes, each)
    ]
    assert sorted(features_of(job, np.array([primes], float))[0]) == sorted(expected)


@pytest.mark.parametrize("lead_time", [1, 4])
def test_projection_matches_convolution(lead_time):
    model = fastndp.LostSales(lead_time=lead_time)
    job, demand = prepared(model, "projection"), model.demand_probabilities
    for post in job.record.pilot_posts[:20]:
        left = {0: 1.0}
        for arriving in post[:-1]:
            before, left = left, dict.fromkeys(range(100), 0.0)
            for (stock, chance), (sold, odds) in itertools.product(
                before.items(), enumerate(demand)
            ):
                left[int(max(stock + arriving - sold, 0)) % 100] += chance * odds
        expected = sum(p * model.expected_costs(stock + post[-1]) for stock, p in left.items())
        cost = features_of(job, post[None])[0, 1] * job.value.term.step.data.cost_unit
        assert cost == pytest.approx(expected, rel=1e-5)


def test_projected_costs_have_the_true_average():
    job = prepared(fastndp.LostSales(lead_time=2), "projection")
    costs = job.sampler(job.baseline)(0, 50, Window(10_000, 200)).costs
    exact = fastndp.exact_cost(job.model, job.baseline)
    assert abs(costs.mean() - exact) < 4 * costs.std() / np.sqrt(50)


@pytest.mark.parametrize("seed", range(1, 5))
@pytest.mark.parametrize("delays", [(2, 2), (0, 1), (1, 0), (1, 3)])
def test_marginal_control_is_nearly_the_best_feasible_one_for_a_convex_value(delays, seed):
    sizes = {"production_capacity": 14, "warehouse_capacity": 45, "store_capacity": 14}
    model = fastndp.Retailer(
        stores=2,
        warehouse_delay=delays[0],
        store_delay=delays[1],
        demand_mean=3,
        demand_std=4,
        **sizes,
    )
    shape, rng = _Shape(model), np.random.default_rng(seed)
    root = rng.normal(0, 0.3, (shape.layout.post_size,) * 2)
    convex = root @ root.T + np.eye(len(root))
    weights = [
        len(set(factors)) * convex[factors] if len(factors) == 2 else rng.normal()
        for factors in ordered_monomials(shape.layout, 2)
    ]
    weights += [1, *rng.uniform(0, 0.3, shape.others - 1)]
    plain = {"recipe": "plain", "transitions": 0, "search": {"generations": 0}}
    run = fastndp.train(model, **quick(weights=weights, seed=seed, **plain))
    log, regrets, fitted = logged(model, run.policy, 60), [], run.record.features[0]

    def is_allowed(post):
        """The policy stays near the positions that the pilot run saw."""
        warehouse, stores = naive.sites(model, post)
        low, high = np.minimum(fitted["warehouse"], model.warehouse_capacity)
        return low <= warehouse.sum() <= high and max(map(sum, stores)) <= fitted["store"]

    for state, chosen in zip(log.states, log.posts, strict=True):
        warehouse, stores = naive.sites(model, state)
        posts = [
            naive.retailer_post(model, state, np.array([order, *shipped]))
            for shipped in itertools.product(*(range(int(15 - each.sum())) for each in stores))
            for order in range(int(min(14, 45 - warehouse.sum() + sum(shipped))) + 1)
            if sum(shipped) <= state[0]
        ]
        values = run.value(np.array([chosen, *filter(is_allowed, posts)]), run.weights)
        regrets.append((run.value(chosen, run.weights) - values.min()) / (np.ptp(values) or 1))
    assert np.median(regrets) < 1e-9 and np.mean(regrets) < 0.002
