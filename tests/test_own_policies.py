"""Users' own policies, traces, discounts and policies under other parameters."""

import csv
import io

import numpy as np
import pytest
from helpers import command, quick, staffing

import fastndp
from fastndp import RunError
from fastndp.core.adoption import adopt

MODEL = fastndp.LostSales(lead_time=2)
SIZES = {"paths": 20, "steps": 300}


def compiled(state):
    return max(19 - state.sum(), 0)


class Batched:
    def __init__(self):
        self.sizes = []

    def __call__(self, states):
        self.sizes.append(len(states))
        return np.maximum(19 - states.sum(axis=1), 0)


class Agent:
    def predict(self, states, deterministic):
        return np.maximum(19 - states.sum(axis=-1), 0).astype(np.float32), None


def one_by_one(state):
    return {"order": max(19 - sum(state.tolist()), 0)}.get("order", "none")


@pytest.mark.parametrize("policy", [compiled, Batched(), Agent(), one_by_one])
def test_any_callable_meets_the_same_random_numbers(policy):
    ours = fastndp.baseline(MODEL, [19])
    pair = fastndp.compare(MODEL, policy, ours, **SIZES)
    np.testing.assert_allclose(pair.first.samples, pair.second.samples, rtol=1e-12)
    assert fastndp.exact_cost(MODEL, policy) == pytest.approx(fastndp.exact_cost(MODEL, ours))
    rollouts = [fastndp.rollout(MODEL, each, horizon=4, samples=5) for each in (policy, ours)]
    assert rollouts[0]([3, 4]) == rollouts[1]([3, 4])


def test_what_can_be_compiled_is_and_the_rest_is_batched():
    assert adopt(MODEL, compiled).in_python is None
    policy = Batched()
    fastndp.evaluate(MODEL, policy, paths=500, steps=50)
    assert max(policy.sizes) == 500 and len(policy.sizes) < 3000


@pytest.mark.parametrize(
    ("model", "levels"),
    [
        (fastndp.Retailer(stores=2), [60, 20]),
        (fastndp.Machines(machines=3), [1, 1, 2]),
        (fastndp.Tetris(height=6), None),
        (staffing(), [4]),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_a_python_policy_on_every_kind_of_model(model, levels):
    ours = fastndp.baseline(model, levels)
    pair = fastndp.compare(model, ours.__call__, ours, **SIZES)
    np.testing.assert_allclose(pair.first.samples, pair.second.samples, rtol=1e-12)


@pytest.mark.parametrize(
    ("model", "policy", "words"),
    [
        (MODEL, lambda state: 5 - state[1] * 2, r"chose -5, .* state \[0, 5\]"),
        (MODEL, lambda state: 2.5, "chose 2.5"),
        (MODEL, lambda state: np.nan, "chose nan"),
        (MODEL, lambda state: (1, 2), "count of numbers"),
        (MODEL, lambda state: None, "must give one number"),
        (MODEL, lambda state: {}[str(state)], r"your policy failed in the state \[0, 0\]"),
        (staffing(), lambda state: 9, r"chose 9, .* state \[0, 0\]"),
        (fastndp.Retailer(stores=1), lambda state: (0, 1), r"chose \[0, 1\]"),
    ],
)
def test_a_bad_action_is_an_error_that_shows_the_state(model, policy, words):
    with pytest.raises(RunError, match=words):
        fastndp.evaluate(model, policy, **SIZES)


def test_an_own_baseline(tmp_path):
    run = fastndp.train(MODEL, baseline=compiled, out=tmp_path, transitions=5000, recipe="plain")
    assert run.baseline([5, 4]) == 10
    expected = fastndp.evaluate(MODEL, compiled, seed=1).mean
    assert run.report["baseline_cost"] == pytest.approx(expected)
    longer = fastndp.resume(tmp_path, MODEL.with_baseline(compiled), transitions=6000)
    assert longer.report["baseline_cost"] == run.report["baseline_cost"]
    with pytest.raises(fastndp.InputError, match="with_baseline"):
        fastndp.load(tmp_path, MODEL)


def test_a_policy_under_other_parameters_decides_alike_and_pays_the_new_costs():
    model = staffing()
    dearer, policy = model.with_keys({"wage": 6}), fastndp.solve(model).policy
    here, there = (fastndp.simulate(each, policy, steps=200) for each in (model, dearer))
    assert (here.actions == there.actions).all()
    np.testing.assert_allclose(there.costs - here.costs, 3 * here.actions)
    assert fastndp.exact_cost(dearer, policy) > fastndp.solve(dearer).cost


def test_a_discounted_evaluation_is_the_exact_one():
    mean, se = fastndp.evaluate(MODEL, compiled, discount=0.9)
    assert abs(mean - fastndp.exact_cost(MODEL, compiled, 0.9)) < 3.5 * se < 0.02 * mean


def test_a_trace_follows_the_equations():
    trace = fastndp.simulate(MODEL, compiled, paths=3, steps=50, seed=1)
    (stock, due), orders = trace.states.transpose(2, 0, 1), trace.actions
    assert (orders == 19 - stock - due).all() and (due[:, 1:] == orders[:, :-1]).all()
    left, costs = stock[:, 1:] - due[:, :-1], trace.costs[:, :-1]
    assert (costs[left > 0] == left[left > 0]).all() and (costs[left == 0] % 9 == 0).all()
    assert (trace.costs[0] != trace.costs[1]).any()


def test_the_simulate_command_writes_the_trace(tmp_path):
    run, file = fastndp.train(MODEL, out=tmp_path, **quick()), tmp_path / "paths.csv"
    words = ["simulate", tmp_path, "--paths", 2, "--steps", 5, "--out", file]
    assert command(*words).returncode == 0 and command(*words).returncode == 2
    header, *rows = csv.reader(io.StringIO(file.read_text()))
    assert header == ["path", "step", "on hand", "due in 1", "order", "cost"]
    expected = fastndp.simulate(MODEL, run.policy, paths=2, steps=5).columns()
    np.testing.assert_array_equal(np.array(rows, float).T, list(expected.values()))


@pytest.mark.parametrize(("kind", "start"), [("pdf", b"%PDF"), ("SVG", b"<?xml")])
def test_figures_over_named_variables_in_other_formats(kind, start, tmp_path):
    run = fastndp.train(MODEL, **quick())
    _, learning, *_, policy = run.plot(tmp_path, over=["on hand", "due in 1"], format=kind)
    assert policy.read_bytes().startswith(start)
    assert kind == "pdf" or (
        b"optimum" in learning.read_bytes() and "due in 1" in policy.read_text()
    )
    with pytest.raises(fastndp.InputError, match="did you mean 'on hand'"):
        run.plot(tmp_path, over="in hand")
