import itertools
import json

import numpy as np
import pytest

import fastndp
from fastndp import InputError, LostSales, Machines, Retailer, exact_cost, solve
from fastndp.exact.iteration import Start, iterate
from fastndp.exact.listing import Rules, tabulate
from fastndp.exact.options import Options
from fastndp.models import PRESETS
from fastndp.models.retailer import exact as retailer
from fastndp_kernels.lowlevel.structs import run_closure

ZIPKIN = {
    ("poisson", 4): (4.04, 4.40, 4.60, 4.73),
    ("poisson", 9): (5.44, 6.09, 6.53, 6.84),
    ("poisson", 19): (6.68, 7.66, 8.36, 8.89),
    ("poisson", 39): (7.84, 9.11, 10.04, 10.79),
    ("geometric", 4): (9.82, 10.24, 10.47, 10.61),
    ("geometric", 9): (14.51, 15.50, 16.14, 16.58),
    ("geometric", 19): (19.22, 20.89, 22.06, 22.95),
    ("geometric", 39): (23.87, 26.21, 27.96, 29.36),
}
SMALL = Retailer(**PRESETS["retailer-small"]["model"])


@pytest.mark.parametrize(("demand", "shortage_cost"), ZIPKIN)
def test_zipkins_optima(demand, shortage_cost):
    models = [
        LostSales(lead_time=n, demand=demand, shortage_cost=shortage_cost) for n in (1, 2, 3, 4)
    ]
    costs = [solve(model).cost for model in models]
    assert costs == pytest.approx(ZIPKIN[demand, shortage_cost], abs=0.0055)


@pytest.mark.parametrize("method", ["auto", "policy", "modified"])
@pytest.mark.parametrize(
    ("model", "cost"),
    [
        (LostSales(lead_time=1, shortage_cost=4), 4.040711),
        (LostSales(lead_time=2, shortage_cost=4), 4.395295),
        (LostSales(lead_time=3), 6.531371),
        (LostSales(lead_time=2, shortage_cost=19, demand="geometric"), 20.890555),
        (Machines(machines=2), 3.483621),
        (Machines(machines=3), 4.756060),
        (Machines(machines=4), 5.846302),
        (Machines(machines=5), 6.835127),
    ],
)
def test_measured_optima_and_their_policies(model, cost, method):
    solution = solve(model, method=method)
    assert solution.cost == pytest.approx(cost, abs=1e-6)
    assert exact_cost(model, solution.policy) == pytest.approx(cost, abs=1e-6)


def test_eight_machines():
    solution = solve(Machines(), tolerance=1e-5)
    assert solution.cost == pytest.approx(9.3682, abs=2e-4)
    assert json.loads(json.dumps(solution.report()))["states"] == 1_679_616


def test_small_retailer():
    solution = solve(SMALL)
    assert solution.cost == pytest.approx(50.9742, abs=5e-5)
    assert solution.state_count == retailer.state_count(SMALL)
    assert exact_cost(SMALL, SMALL.baseline([10, 22])) == pytest.approx(51.7782, abs=5e-5)
    assert exact_cost(SMALL, SMALL.baseline([10, 16])) == pytest.approx(56.0500, abs=5e-5)
    difference = fastndp.compare(
        SMALL, SMALL.baseline([10, 22]), solution.policy, paths=20
    ).difference
    assert abs(difference.mean - (51.7782 - 50.9742)) < 4 * difference.se


def random_line(rng):
    chances = ("failure_working", "failure_idle", "repair", "demand_probability")
    keys = dict(zip(chances, rng.uniform(0.02, [0.4, 0.4, 1, 1]), strict=True))
    return Machines(machines=rng.integers(1, 5), buffer=rng.integers(1, 4), **keys)


def random_item(rng):
    keys = {"demand_mean": rng.uniform(0.2, 6), "shortage_cost": rng.uniform(0, 30)}
    return LostSales(
        lead_time=rng.integers(1, 4), demand=rng.choice(["poisson", "geometric"]), **keys
    )


@pytest.mark.parametrize("draw", [random_line, random_item])
@pytest.mark.parametrize("seed", range(6))
def test_fused_backups_agree_with_listed_outcomes(draw, seed):
    model = draw(np.random.default_rng(seed))
    fused, listed = (solve(model, discount=0.95, method=name) for name in ("value", "modified"))
    values = dict(zip(map(tuple, fused.states), fused.values, strict=True))
    np.testing.assert_allclose([values[tuple(x)] for x in listed.states], listed.values, atol=1e-4)
    assert exact_cost(model, fused.policy, 0.95) == pytest.approx(fused.cost, rel=1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_choosing_only_releases_loses_nothing(seed):
    model = random_line(np.random.default_rng(seed)).with_keys({"controls": "release"})
    releases = Rules(
        model, fastndp.Policy.from_parts(model, "", model.candidates()), model.outcomes()
    )
    options, start = Options().resolved(False), np.repeat([[0.0, 1.0]], model.machines, axis=1)
    process, _, numbers = tabulate(releases, start, options)
    cost = iterate(process, options, Start(numbers, np.ones(1))).cost
    assert cost == pytest.approx(solve(model).cost, rel=1e-7)


def plain_lost_sales(model, most, discount):
    """The values of every (stock, order, ...) for lead time 2, with any order up to `most`."""
    demand = np.arange(len(model.demand_probabilities))
    stock, due = np.ogrid[: 2 * most + 1, : most + 1]
    left = np.maximum(stock[..., None] - demand, 0)
    lost = np.maximum(demand - stock[..., None], 0)
    costs = (model.holding_cost * left + model.shortage_cost * lost) @ model.demand_probabilities
    moves = np.eye(2 * most + 1)[np.minimum(left + due[..., None], 2 * most)]
    moves, values = model.demand_probabilities @ moves, np.zeros(moves.shape[:2])
    for _ in range(300):
        scores = costs[..., None] + discount * moves @ values
        values = scores.min(axis=2)
    return scores


@pytest.mark.parametrize("demand", ["poisson", "geometric"])
def test_the_caps_on_orders_lose_nothing_in_any_state(demand):
    model = LostSales(lead_time=2, demand=demand, demand_mean=3)
    scores, solution = plain_lost_sales(model, 20, 0.9), solve(model, discount=0.9)
    assert solution.cost == pytest.approx(scores[0, 0].min(), rel=1e-7)
    states = np.array(list(itertools.product(range(20), repeat=2)))
    assert solution.state_count < np.sum(states.sum(axis=1) <= model.position_limit)
    assert (solution.policy(states) == scores.argmin(axis=2)[tuple(states.T)]).all()


def test_unreached_states_under_average_cost():
    model = LostSales(lead_time=3)
    state = [0, model.order_limit + 3, 1]
    assert solve(model).policy(state) == solve(model, start=state).policy(state) > 0
    assert solve(model).policy([10**9, 0, 0]) == 0


def test_a_policy_that_holds_more_than_any_optimal_one():
    model = LostSales(lead_time=2)
    # So much stock that no sale is lost: what is left is the level less three days' demand.
    assert exact_cost(model, model.baseline([200])) == pytest.approx(185, rel=1e-6)


@pytest.mark.parametrize(
    ("stores", "warehouse_delay", "store_delay", "charged"),
    [
        (2, 0, 0, "end_of_day"),
        (2, 1, 1, "after_demand"),
        (1, 2, 2, "end_of_day"),
        (3, 1, 0, "after_demand"),
    ],
)
def test_retailer_outcomes_agree_with_simulation(stores, warehouse_delay, store_delay, charged):
    model = Retailer(
        stores=stores, warehouse_delay=warehouse_delay, store_delay=store_delay,
        storage_charged=charged, production_capacity=3, warehouse_capacity=6, store_capacity=3,
        demand_mean=0.7, demand_std=1.2, wait_probability=0.6, special_delivery_cost=4,
    )  # fmt: skip
    solution, s_type = solve(model), model.baseline([5, 2])
    assert solution.state_count <= retailer.state_count(model)
    assert solution.cost < exact_cost(model, s_type)
    for policy in (solution.policy, s_type):
        mean, se = fastndp.evaluate(model, policy, paths=40, steps=2500)
        assert abs(mean - exact_cost(model, policy)) < 4 * se


def test_every_feasible_retailer_control_is_listed():
    model = Retailer(
        stores=2, warehouse_delay=0, store_delay=1, production_capacity=3, warehouse_capacity=5,
        store_capacity=4,
    )  # fmt: skip
    state, kernel = np.array([4.0, 1, 0, 2, 0]), retailer.every_control(model).kernel()
    menu = kernel.menu
    run_closure(kernel.candidates, state, menu)
    posts = menu.posts[menu.row_of[: menu.count]]
    posts[:, 0] = menu.actions[: menu.count]
    expected = [
        [order, first, second]
        for order, first, second in itertools.product(range(4), range(4), range(3))
        if first + second <= 4 and 4 - first - second + order <= 5
    ]
    assert (
        sorted(
            model.translation()
            .actions(np.tile(state, (len(posts), 1)), posts, posts[:, :0])
            .tolist()
        )
        == expected
    )


@pytest.mark.parametrize(
    ("model", "settings", "size"),
    [
        (Machines(machines=14), {}, "78,364,164,096 states"),
        (Machines(machines=9), {"method": "policy", "memory": 1e10}, "10,077,696 states"),
        (LostSales(lead_time=100), {}, r"e\+\d+ states"),
        (Retailer(), {}, r"e\+42 states"),
        (SMALL, {"memory": 1e6}, "2,601 states"),
    ],
)
def test_too_large_is_refused_with_its_size(model, settings, size):
    with pytest.raises(InputError, match=f"too large.*{size}"):
        solve(model, **settings)


def test_a_cost_lost_in_rounding_is_an_error():
    with pytest.raises(fastndp.RunError, match="rounding"):
        solve(LostSales(lead_time=2, shortage_cost=1e20))


def test_what_cannot_be_solved_is_named():
    with pytest.raises(InputError, match="does not list its outcomes"):
        solve(fastndp.Tetris())
    with pytest.raises(InputError, match="other states"):
        exact_cost(LostSales(), LostSales(lead_time=2).baseline([9]))
    with pytest.raises(InputError, match=r"start: must have shape \(4,\)"):
        solve(LostSales(), start=[1])
    with pytest.raises(InputError, match="too large"):
        exact_cost(Retailer(), Retailer().baseline([250, 22]))
