"""The Network model: its dynamics, its gradient, and its runs."""

import copy
import itertools
import os
import pickle
import subprocess
import sys

import networks
import numpy as np
import pytest
from helpers import assert_same_run
from networks import SHOPS, TREE, demand, rows_of, shops, tree
from scipy import stats

import fastndp
import fastndp.gym
from fastndp.runs.execution import plan
from fastndp.runs.result import Run
from fastndp.training import pipeline
from fastndp.values.direct import PolicyNetwork
from fastndp_kernels.models.network import flows, outlook

LIMITED = {
    "a": {"capacity": 21, "pack_size": 4},
    "north": {"pack_size": 5},
    "plant": {"capacity": 70},
}


def store(**row):
    return [{"site": "shop", "lead_time": 0, "holding_cost": 1, "shortage_cost": 9, **row}]


def shaken(model, seed=0):
    """A family of rules, and weights that are far from the baseline's."""
    family, rng = (
        model.pathwise(model.first_levels(), 1, PolicyNetwork(width=8)),
        np.random.default_rng(seed),
    )
    return family, (family.first_weights(rng) + rng.normal(0, 0.1, family.size)).astype(np.float32)


@pytest.fixture(scope="module")
def run():
    return fastndp.train(shops(), effort=0.3)


@pytest.mark.parametrize(
    "model",
    [
        lambda: tree(whole_units=False, correlation=0.3),
        lambda: tree(
            {"a": {"capacity": 22}, "plant": {"capacity": 60}}, whole_units=False, unmet="backlog"
        ),
        lambda: shops(
            demand() + np.random.default_rng(0).random((2, 200, 2)),
            sites=[*SHOPS, {"site": "007", "item": "jam", "lead_time": 3, "shortage_cost": 9}],
            whole_units=False,
        ),
    ],
    ids=["lost", "backlog", "history"],
)
def test_the_cost_and_its_gradient_are_the_twins(model):
    family, weights = shaken(model())
    batch, gradient, rng = family.batch(), np.zeros_like(weights), np.random.default_rng(1)
    cost = batch(weights, 5, 0.0, gradient)
    ends = np.cumsum([0, family.design.head, *family.design.counts])
    for first, last in itertools.pairwise(ends):
        direction = np.zeros(len(weights))
        direction[first:last] = rng.standard_normal(last - first)
        twin = networks.twin_cost(family.design, batch.data, weights + 1e-20j * direction)
        assert cost == pytest.approx(twin.real, rel=1e-4)
        scale = float(np.linalg.norm(gradient[first:last]))
        assert scale > 0 and gradient @ direction == pytest.approx(
            twin.imag * 1e20, abs=0.01 * scale
        )


@pytest.mark.parametrize("unmet", ["lost", "backlog"])
@pytest.mark.parametrize("whole", [True, False])
def test_any_weights_give_feasible_orders_and_the_twins_periods(unmet, whole):
    """Demand is certain here, so that the twin knows it."""
    certain = {row["site"]: {"demand_std": 0} | LIMITED.get(row["site"], {}) for row in TREE}
    model = tree(certain, unmet=unmet, whole_units=whole)
    family, weights = shaken(model)
    trace = fastndp.simulate(model, family.policy(3.0 * weights.astype(float), "shaken"), steps=60)
    chain, terms = model.chain, model.chain.terms[0]
    stocks = [np.split(state, np.cumsum(chain.sites.slots)[:-1]) for state in trace.states[0]]
    for step, (stock, sent) in enumerate(zip(stocks[:-1], trace.actions[0], strict=False)):
        cost, later = networks.period(chain, terms, stock, sent, chain.demand.means)
        assert trace.costs[0, step] == pytest.approx(cost)
        np.testing.assert_allclose(np.concatenate(later), trace.states[0, step + 1], atol=1e-9)
        held = [
            max(each[0] + sent[at] * (terms[at, flows.LEAD] == 0), 0)
            for at, each in enumerate(stock)
        ]
        assert (np.bincount(chain.sites.supplier, sent, 8)[:7] <= np.add(held, 1e-9)).all()
        assert (sent >= 0).all() and round(sent[0], 6) % 4 == round(sent[2], 6) % 5 == 0
        assert sum(stock[0]) + sent[0] <= 21 + 1e-9 and sum(stock[5]) + sent[5] <= 70 + 1e-9
    assert (trace.actions[0].sum(axis=0) > 0).all() and (
        not whole or (trace.actions % 1 == 0).all()
    )


def test_lanes_and_the_one_loop_decide_alike():
    model = tree(LIMITED, whole_units=False)
    family, weights = shaken(model)
    batch = family.batch()
    batch(weights, 1, 0.0, np.zeros_like(weights))
    frame = batch.data.frames[20, :-1]
    states = np.vstack([frame[at, flows.STOCK :][:n] for at, n in enumerate(model.sites.slots)]).T
    sent = family.policy(weights.astype(float), "shaken")(states)
    np.testing.assert_allclose(sent, frame[:, flows.SENT].T, atol=2e-3)


@pytest.mark.parametrize(
    ("law", "std", "known"),
    [
        ("poisson", None, stats.poisson(30)),
        ("negative-binomial", 10, stats.nbinom(90 / 7, 0.3)),
        ("normal", 5, stats.norm(30, 5)),
    ],
)
def test_a_newsvendor_gets_its_critical_quantile(law, std, known):
    model = fastndp.Network(sites=store(demand_mean=30, demand_std=std), demand=law)
    assert fastndp.baseline(model)([0]) == round(known.ppf(0.9))
    shortage = fastndp.evaluate(model, lambda state: 0, steps=2000)
    assert shortage.mean == pytest.approx(9 * 30, abs=4 * shortage.se)


def test_normal_demands_have_their_correlation():
    sites = [store(site=name, demand_mean=20, demand_std=3)[0] for name in "abc"]
    model = fastndp.Network(sites=sites, unmet="backlog", correlation=-0.4, whole_units=False)
    trace = fastndp.simulate(model, lambda state: -state, steps=20_000)
    np.testing.assert_allclose(np.cov(trace.states[0, 1:].T) / 9, 1.4 * np.eye(3) - 0.4, atol=0.04)


def test_it_comes_near_the_optimum_of_lost_sales():
    model = fastndp.Network(sites=store(lead_time=3, demand_mean=5), demand="poisson")
    same, found = fastndp.LostSales(lead_time=3), fastndp.train(model, effort=0.3)
    cost = fastndp.exact_cost(same, lambda state: found.policy(state))
    assert cost < 1.003 * fastndp.solve(same).cost
    assert found.report["cost"] == pytest.approx(cost, abs=4 * found.report["cost_se"])


def test_the_baseline_of_a_serial_line_is_clark_and_scarfs():
    terms = [(0.1, 2), (0.2, 4), (0.5, 3), (1, 2)]
    sites = [
        {"site": at + 1, "supplier": at or None, "holding_cost": holding, "lead_time": lead}
        for at, (holding, lead) in enumerate(terms)
    ]
    sites[-1] |= {"shortage_cost": 9, "demand_mean": 5, "demand_std": 2}
    model = fastndp.Network(sites=sites, unmet="backlog", whole_units=False)
    mean, se = fastndp.evaluate(model, fastndp.baseline(model), paths=400, steps=5000)
    assert mean == pytest.approx(9.261, abs=3 * se) and se < 0.02


def test_a_rival_policy_is_checked_and_measured():
    model = tree(LIMITED)
    ours = fastndp.baseline(model, model.first_levels())
    pair = fastndp.compare(model, ours, lambda state: ours(state), paths=4, steps=100)
    assert pair.difference.mean == 0
    for action in (
        [4, 0, 0, 0, 0, 0, 0],
        [0, 0, 3, 0, 0, 0, 0],
        [0, 0, 0, 0, 0, 71, 0],
        [0] * 6 + [0.5],
    ):
        with pytest.raises(fastndp.RunError, match="not feasible"):
            fastndp.simulate(model, lambda state, action=action: np.array(action))


def test_the_forecast_is_its_formula():
    sold = np.random.default_rng(0).poisson(20, (1, 80, 2))
    model = fastndp.Network(sites=SHOPS, sales=rows_of(sold, step=7))
    design = model.pathwise(np.array([0.3, 1, 0, 0, 0]), 1, None).design
    seen = design.rule(model.chain.series, 80, 1, 1).outlook
    outlook.recall(seen, model.chain.terms[0, ..., None].copy(), 0, 70, 0, 1)
    outlook.look(seen, 0)
    fading, total = 0.7 ** np.arange(32)[::-1], sold[0].sum(axis=1)
    level = np.average(sold[0, 38:70, 1], weights=fading)
    lifts = (total[18:21] + 1) / (np.average(total[:18], weights=fading[-18:]) + 1)
    found = seen.seen[0, [outlook.TODAY, outlook.DURING, outlook.NEXT], 2]
    np.testing.assert_allclose(found, level * np.array([lifts[0], lifts[1:].sum(), lifts[2]]), 1e-5)


def test_later_sales_change_no_earlier_order(run):
    changed = demand()
    changed[:, 185:] = 5 * demand(seed=1)[:, 185:] + 3
    other = fastndp.train(shops(changed), effort=0.3)
    assert other.weights.tobytes() == run.weights.tobytes() and run.report["returned"] == "learned"
    for name in ("policy", "baseline"):
        ours, theirs = (fastndp.simulate(r.model, getattr(r, name), paths=2) for r in (run, other))
        is_early = ours.states[0, :, run.model.state_names.index("period")] <= 185
        np.testing.assert_array_equal(ours.actions[:, is_early], theirs.actions[:, is_early])
        assert (ours.actions != theirs.actions)[:, is_early.sum()].any()


def test_validation_changes_nothing_that_is_learnt(run):
    changed = demand()
    changed[:, run.model.split.validation :] += 9
    other = fastndp.train(shops(changed), effort=0.3)
    np.testing.assert_array_equal(other.history["weights"], run.history["weights"])
    assert other.report["baseline_levels"] == run.report["baseline_levels"]


def test_the_report_is_the_backtests(run):
    report, model = run.report, run.model
    trace = fastndp.simulate(model, run.policy, paths=2)
    assert trace.lengths.tolist() == [model.warmup + 30] * 2
    assert report["cost"] == pytest.approx(np.nansum(trace.costs[:, model.warmup :]) / 30)
    assert report["cost"] == pytest.approx(sum(row["cost"] for row in report["sites"]))
    lost = sum(
        row["shortage"] / site["shortage_cost"]
        for row, site in zip(report["sites"][1:], SHOPS[1:], strict=True)
    )
    assert report["parts"]["fill rate"] == pytest.approx(1 - 30 * lost / demand()[:, 170:].sum())
    assert report["parts"]["fill rate"] > 0.93 and report["history"]["test_from"] == "2023-06-21"
    assert run.evaluate(paths=5, seed=3)["cost"] == report["cost"]


def test_errors_allow_for_correlation_in_time():
    """With nothing ordered the cost is the demand's, which has a memory of about ten days."""
    rng, dates, errors, means = np.random.default_rng(0), networks.FIRST + np.arange(500), [], []
    for _ in range(40):
        sold = 100 + np.convolve(rng.normal(0, 3, 549), 0.8 ** np.arange(50), "valid")
        sales = {"date": dates, "site": ["shop"] * 500, "quantity": sold}
        model = fastndp.Network(sites=store(), sales=sales, test_from=str(dates[200]))
        mean, se = fastndp.evaluate(model, lambda state: 0)
        means, errors = [*means, mean], [*errors, se]
    assert np.mean(errors) == pytest.approx(np.std(means), rel=0.3)


def test_marked_stockouts_raise_the_orders():
    sold = np.random.default_rng(0).poisson(20, (1, 150, 2))
    rows = [
        row | {"quantity": min(row["quantity"], 20), "stockout": row["quantity"] >= 20}
        for row in rows_of(sold, step=7)
    ]
    restored = fastndp.Network(sites=SHOPS, sales=rows).sales.demand[0, 20:, 1:]
    assert restored.mean() == pytest.approx(20, abs=0.6) and np.minimum(sold, 20).mean() < 18.6
    assert restored.std() == pytest.approx(sold.std(), rel=0.2)
    np.testing.assert_array_equal(restored[sold[0, 20:] < 20], sold[0, 20:][sold[0, 20:] < 20])
    shorter = fastndp.Network(sites=SHOPS, sales=rows[:200]).sales.demand[0, 20:, 1:]
    np.testing.assert_array_equal(shorter, restored[:80])


def test_threads_and_checkpoints_change_no_bit(run, tmp_path):
    planned, saved = plan(shops(), {"effort": 0.3}), []
    planned.training.due = lambda: len(saved) < 20
    planned.training.save = lambda: saved.append(copy.deepcopy(planned.record))
    pipeline.complete(planned.training)
    Run(planned.description, saved[15], planned.model).save(tmp_path)
    assert 0 < fastndp.load(tmp_path).transitions < run.transitions
    assert_same_run(fastndp.resume(tmp_path, threads=1), run)
    assert fastndp.resume(tmp_path, transitions=run.transitions + 5000).finished
    assert len(fastndp.load(tmp_path).plot(tmp_path, over=["jam", "Köln"])) == 4
    assert pickle.loads(pickle.dumps(run)).evaluate()["cost"] == run.report["cost"]
    (tmp_path / "fastndp-data.npz").unlink()
    with pytest.raises(fastndp.InputError, match=r"data\.npz"):
        fastndp.load(tmp_path)


def test_the_baseline_is_returned_unless_beaten(run):
    found = fastndp.train(run.model, baseline=run.policy, transitions=2000, learner={"rate": 1e-9})
    assert found.report["returned"] == "baseline" and found.policy is found.baseline


def test_sweeps_profiles_and_environments(run):
    grid = {"model.unmet": ["lost", "backlog"]}
    result = fastndp.sweep(shops(), grid, seeds=1, workers=1, effort=0.3)
    assert result.rows[0]["cost"] == run.report["cost"] != result.rows[1]["cost"]
    stages = fastndp.profile(tree()).report["stages"]
    assert stages["gradient"]["share"] > stages["update"]["share"]
    for model in (tree(LIMITED), tree(whole_units=False), shops()):
        env = fastndp.gym.make(model, horizon=300)
        env.reset(seed=1), env.action_space.seed(1)
        steps, is_over = 0, False
        while not is_over:
            observation, reward, ended, cut, _ = env.step(env.action_space.sample())
            assert observation in env.observation_space and reward <= 0
            steps, is_over = steps + 1, ended or cut
        assert steps == (model.split.validation if model.split else 300)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: fastndp.train("network"), "sites: is required"),
        (lambda: fastndp.train(tree(), features="rbf"), "network learns only so"),
        (lambda: fastndp.train(tree(), search={"generations": 3}), "search: plays no part"),
        (
            lambda: fastndp.train("lost-sales", features="policy", learner="gradient"),
            "lost-sales|discount",
        ),
        (lambda: fastndp.solve(tree()), "too many allocations"),
        (lambda: fastndp.rollout(tree(), lambda state: [0] * 7), "too many controls"),
        (lambda: tree(correlation=-0.5), "opposed"),
        (lambda: tree(demand="poisson"), "Poisson demand cannot"),
        (lambda: tree({"a": {"demand_mean": None}}), "'a' has no customers and no demand_mean"),
        (lambda: shops(correlation=0.2), "no meaning with sales"),
        (lambda: shops(demand(15)), "training needs 12 periods"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(fastndp.InputError, match=message):
        attempt()


def test_learning_stays_at_the_optimum_where_nothing_takes_time():
    """A gain above 1 would make the warehouse's stock swing here."""
    stores = [store(site=name, supplier="w", demand_mean=5, demand_std=2)[0] for name in "abc"]
    model = fastndp.Network(sites=[*store(site="w", holding_cost=0.3), *stores])
    costs = fastndp.train(model, effort=0.4, evaluation={"steps": 100}).checks["cost"]
    assert costs[-1] == pytest.approx(costs[0], rel=0.005)


def test_slopes_stay_finite_under_a_steep_rule():
    model = tree({name: {"demand_mean": 0.1, "demand_std": 0.3} for name in "abc"})
    family, weights = shaken(model)
    family.batch()(30 * weights, 1, 0.5, gradient := np.zeros_like(weights))
    assert 0 < np.abs(gradient).max() < 1e12


@pytest.mark.parametrize(("step", "periods", "lead"), [(1, 800, 2), (7, 160, 2), (28, 80, 15)])
def test_earlier_years_show_no_later_sales(step, periods, lead):
    """Not even when goods take over a year to come."""
    sold, traces = demand(periods) + 1, []
    for factor in (1, 9):
        sales = rows_of(
            sold * np.where(np.arange(periods) < periods - 5, 1, factor)[:, None], 0, step
        )
        model = shops(sites=[SHOPS[0] | {"lead_time": lead}, *SHOPS[1:]], sales=sales)
        family, weights = shaken(model)
        trace = fastndp.simulate(model, family.policy(weights, "shaken"), paths=2, steps=200)
        traces.append(trace.actions[:, : trace.lengths[0]])
    np.testing.assert_array_equal(traces[0][:, :-4], traces[1][:, :-4])
    assert (traces[0][:, -4:] != traces[1][:, -4:]).any()


def test_the_gradient_is_right_on_narrow_vectors():
    """There a site's paths take more registers than a product works on."""
    test = f"{__file__}::test_the_cost_and_its_gradient_are_the_twins[history]"
    generic = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", test], env=generic, capture_output=True
    )
    assert b"1 passed" in result.stdout, result.stdout
