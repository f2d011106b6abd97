"""The default recipe for users' models, and the neural value as part of a run."""

import json
import shutil

import numpy as np
import pytest
from helpers import assert_same_run, command, quick, staffing

import fastndp
from fastndp.runs import execution, folder
from fastndp.runs.execution import plan

SMALL = {"effort": 0.02, "evaluation": {"paths": 10, "steps": 500}}


def gap(model, policy):
    return fastndp.exact_cost(model, policy) / fastndp.solve(model).cost - 1


@pytest.mark.parametrize(
    ("name", "keys", "optimum"),
    [
        ("dual-sourcing", {"lead_time": 3, "premium": 20}, 24.3356),
        ("dual-sourcing", {"max_demand": 8, "premium": 10}, 37.8324),
        ("perishable", {}, 14.954418),
        ("perishable", {"life": 3, "issuing": "LIFO"}, 15.289873),
        ("criss-cross", {"load": "IM", "room": 25}, 2.083548),
    ],
)
def test_the_benchmarks_have_their_known_optima(name, keys, optimum):
    assert fastndp.solve(fastndp.benchmark(name, **keys)).cost == pytest.approx(optimum, abs=6e-5)


def test_the_baselines_of_the_larger_benchmarks_have_their_known_costs():
    for name, known, paths in (("re-entrant", 14.31, 30), ("max-call", 11.1957, 200_000)):
        model = fastndp.benchmark(name)
        mean, se = fastndp.evaluate(model, fastndp.baseline(model), paths=paths)
        assert abs(mean - known) < 3.5 * se < 0.08 * known


@pytest.mark.parametrize(("ahead", "most"), [(True, 0.0005), (False, 0.006)])
def test_a_network_comes_near_the_optimum_of_dual_sourcing(ahead, most):
    model = fastndp.benchmark("dual-sourcing", lead_time=3, premium=20)
    run = fastndp.train(model, features={"kind": "neural", "ahead": ahead}, effort=0.2)
    assert run.report["returned"] == "learned" and gap(model, run.policy) < most


def test_it_solves_mountain_car_and_prices_an_option():
    assert fastndp.train("mountain-car", effort=0.3).report["cost"] < 105
    report = fastndp.train("max-call", effort=0.15, evaluation={"paths": 200_000}).report
    assert abs(report["reward"] - 13.9) < 0.15


def test_the_report_names_the_winner_and_more_effort_does_better():
    model = staffing()
    runs = [fastndp.train(model, effort=effort) for effort in (0.002, 0.1)]
    report = runs[1].report
    assert list(report["race"]) == ["neural", "neural-long", "gaussians", "quadratic"]
    assert report["winner"].startswith("neural") and runs[1].settings.learner.kind == "adam"
    assert runs[1].transitions > 10 * runs[0].transitions
    assert gap(model, runs[1].policy) < min(1e-4, gap(model, runs[0].policy))


def test_a_far_better_contender_wins_whatever_its_kind():
    contenders = {
        "hopeless": {"features": "neural", "learner": {"rate": 1e-12}},
        "fine": {"features": "rbf"},
    }
    run = fastndp.train(staffing(), race={"contenders": contenders}, effort=0.2)
    assert run.report["winner"] == "fine" and "search" in run.report["stages"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"features": "Neural"}, ["neural", "neural-long"]),
        ({"learner": "td"}, ["gaussians", "quadratic"]),
        ({"exploration": "epsilon"}, ["gaussians", "quadratic"]),
        ({"features": {"gaussians": 9}}, []),
        ({"features": "linear"}, []),
        ({"recipe": "plain"}, []),
    ],
)
def test_contenders_that_cannot_honour_a_given_key_stay_out(given, expected):
    settings = plan(staffing(), given).settings
    assert list(settings.race.contenders) == expected
    assert (settings.recipe == "race") == bool(expected)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"features": "neural", "learner": "td"}, "go together"),
        ({"learner": "adam"}, "go together"),
        ({"features": "neural", "exploration": "softmax"}, "its own way"),
        ({"features": ["neural", "linear"]}, "cannot be combined"),
        ({"features": {"kind": "neural", "width": 50}}, "multiple of 32"),
        ({"race": {"contenders": {"mine": {"featurs": "rbf"}}}}, "race.contenders.mine"),
        ({"effort": 0}, "effort"),
    ],
)
def test_what_cannot_work_is_refused(given, words):
    with pytest.raises(fastndp.InputError, match=words):
        plan(staffing(), given)


def start(p, rng, state):
    state[:] = 0


def candidates(p, state, menu):
    for order in range(6):
        post = menu.add(order, p.money * order)
        post[0], post[1] = state[0], p.units[1] * order


def step(p, post, rng, state):
    left = post[0] / p.units[0] - rng.poisson(2)
    state[0] = p.units[0] * min(max(left, 0) + post[1] / p.units[1], 15)
    return p.money * max(left, -9 * left), False


@pytest.mark.parametrize("given", [{}, {"features": "rbf"}])
def test_no_decision_depends_on_the_units_of_a_state_variable_or_of_cost(given):
    params = {"units": [1.0, 1.0], "money": 1.0}
    model = fastndp.Model(
        state_size=1, post_size=2, start=start, candidates=candidates, step=step, params=params
    )
    other = model.with_keys({"units": [2.0**20, 2.0**-12], "money": 2.0**-30})
    first, second = (fastndp.train(each, **SMALL, **given) for each in (model, other))
    stocks = np.arange(16.0)[:, None]
    assert (first.policy(stocks) == second.policy(2**20 * stocks)).all()
    assert second.report["cost"] == 2.0**-30 * first.report["cost"]


@pytest.mark.parametrize("target", ["dual-sourcing", "mountain-car"])
def test_bits_depend_neither_on_threads_nor_on_resuming(target, tmp_path, monkeypatch):
    write, copies = folder.write_checkpoint, []
    settings = {"features": "neural", "effort": 0.1, "transitions": 100_000}

    def write_and_copy(path, description, record):
        write(path, description, record)
        if record.transitions >= 45_000 * len(copies):
            copies.append(shutil.copytree(path, tmp_path / str(len(copies))))

    whole = fastndp.train(target, threads=3, **settings)
    with monkeypatch.context() as patch:
        patch.setattr(execution, "_CHECKPOINT_SECONDS", 0)
        patch.setattr(execution, "_CHECKPOINT_SHARE", 1e9)
        patch.setattr(folder, "write_checkpoint", write_and_copy)
        assert_same_run(fastndp.train(target, out=tmp_path / "all", threads=1, **settings), whole)
    assert len(copies) == 3
    for copy in copies:
        assert_same_run(fastndp.resume(copy), whole)


def test_a_raced_run_is_an_ordinary_run(tmp_path):
    words = ["--set", "model.lead_time=3", "--set", "effort=0.05", "--out", tmp_path]
    assert "went to neural" in command("train", "dual-sourcing", *words).stdout
    run = fastndp.load(tmp_path)
    assert json.loads(command("evaluate", tmp_path, "--json").stdout)["cost"] == run.report["cost"]
    longer = fastndp.resume(tmp_path, transitions=2 * run.transitions)
    assert fastndp.load(tmp_path).transitions == 2 * run.transitions
    assert len(longer.plot(tmp_path)) == 4 and gap(run.model, longer.policy) < 0.003
    dearer = run.model.with_keys({"premium": 6})
    assert fastndp.exact_cost(dearer, run.policy) > fastndp.exact_cost(run.model, run.policy)
    better = fastndp.rollout(run.model, run.policy, horizon=5, samples=20)
    assert better([0, 0, 0])[0] >= 3
    stages = fastndp.profile("dual-sourcing", effort=0.02).report["stages"]
    assert all(0 < stages[name]["share_of_peak"] < 1 for name in ("scoring", "update"))


def test_a_search_on_the_last_layer_mends_a_poor_network():
    settings = {"features": "neural", "recipe": "plain", "transitions": 15_000}
    run = fastndp.train(staffing(), **settings, search={"generations": 25})
    assert (run.weights != run.value_weights)[1:65].all()
    assert (run.weights == run.value_weights)[65:].all()
    assert run.report["after_search_cost"] < run.report["before_search_cost"]


@pytest.mark.parametrize("target", ["retailer", "lost-sales", "machines", "tetris"])
def test_every_built_in_model_takes_a_network(target):
    given = quick(features="neural", recipe="plain", transitions=60_000, search={"generations": 0})
    run = fastndp.train(target, **given)
    assert run.report["cost"] < run.checks["cost"][0]
