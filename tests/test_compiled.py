"""Users' code is kept between processes, long simulations are fused, and one state is quick."""

import math
import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from helpers import quick, staffing
from numba import objmode

import fastndp
from fastndp.core import sampling
from fastndp.core.simulation import random_walk
from fastndp.training import linear
from fastndp_kernels.lowlevel import fusing

SCRIPT = """
import sys, numpy as np, fastndp
from fastndp.core import simulation, usercode

def model(draw, shift):
    scope = {"TABLE": np.full(3, float(shift))}
    exec(f'''
def start(p, rng, state):
    state[0] = 0
def helper(rng):
    return rng.{draw}(size=50).mean() + TABLE[1]
def step(p, post, rng, state):
    state[0] = 0
    return helper(rng), False
''', scope)
    return fastndp.Model(state_size=1, start=scope["start"], step=scope["step"])

for words in sys.argv[1:]:
    log = simulation.random_walk(model(*words.split()), 200).log
    print(round(log.costs.mean() * 2) / 2 + 0)
print(sum(sum(each._cache_misses.values()) for each in usercode._compiled.values()))
"""


def test_kept_code_is_reused_and_never_stale(tmp_path):
    def run(*models):
        kept = (
            f"import fastndp_kernels.lowlevel.keeping as k; k._FOLDER = k.Path({str(tmp_path)!r})"
        )
        words = [sys.executable, "-c", kept + SCRIPT, *models]
        printed = subprocess.run(words, env=os.environ, capture_output=True, text=True)
        assert printed.returncode == 0, printed.stderr[-700:]
        return list(map(float, printed.stdout.split()))

    assert run("random 0") == [0.5, 2]
    assert run("standard_normal 0") == [0, 1]
    # Compiled apart, their helpers have the same names.
    assert run("standard_normal 0", "random 0") == [0, 0.5, 0]
    for file in tmp_path.iterdir():
        file.write_bytes(file.read_bytes()[:-9])
    assert run("random 0", "random 3") == [0.5, 3.5, 3]


def start(p, rng, state):
    state[0] = 0


def candidates(p, state, menu):
    menu.add(0)[0] = state[0]


def step(p, post, rng, state):
    state[0] = post[0] + 1
    return p.costs[int(post[0])], False


def in_python(x):
    with objmode(y="float64"):
        y = math.comb(int(x), 2)
    return y


def step_by_a_helper(p, post, rng, state):
    state[0] = 5
    return in_python(post[0]), False


def step_in_python(p, post, rng, state):
    state[0] = 5
    with numba.objmode(cost="float64"):
        cost = math.comb(int(post[0]), 2)
    return cost, False


@pytest.mark.filterwarnings("ignore:Code running in object mode")
@pytest.mark.parametrize("own", [step_by_a_helper, step_in_python])
def test_a_block_in_object_mode_sees_its_globals(own, fuse):
    parts = {"start": start, "candidates": candidates, "step": own, "baseline": candidates}
    model = fastndp.Model(state_size=1, **parts)
    for _ in range(2):
        assert fastndp.evaluate(model, fastndp.baseline(model), paths=2, steps=50).mean == 10
        fuse()


@pytest.fixture
def fuse(monkeypatch):
    return lambda: monkeypatch.setattr(sampling, "_WORTH_FUSING", 0)


@pytest.mark.parametrize(
    ("model", "levels"),
    [(fastndp.LostSales(), [28]), (fastndp.Retailer(stores=3), [90, 22]), (staffing(), None)],
)
def test_fusing_changes_no_result(model, levels, fuse):
    policy = fastndp.baseline(model, model.first_levels() if levels is None else levels)
    plain, before = fastndp.evaluate(model, policy, paths=4, steps=12_000), len(fusing._fused)
    fuse()
    fused = fastndp.evaluate(model, policy, paths=4, steps=12_000, threads=2)
    assert any(list(fusing._fused.values())[before:])
    np.testing.assert_allclose(fused.samples, plain.samples, rtol=1e-12)
    assert fused.parts == pytest.approx(plain.parts, rel=1e-12)


@pytest.mark.parametrize(("target", "threads"), [("paper", 1), (staffing(), 2)])
def test_fused_learning_learns_the_same_and_extends_to_the_bit(
    target, threads, monkeypatch, tmp_path
):
    settings = quick(threads=threads, features={"kind": "rbf", "gaussians": 8})
    plain, before = fastndp.train(target, **settings).history["weights"], len(fusing._fused)
    monkeypatch.setattr(linear, "_FUSED_FROM", 1100)
    fused = fastndp.train(target, **settings).history["weights"]
    assert any(list(fusing._fused.values())[before:])
    np.testing.assert_allclose(fused, plain, atol=1e-6 * np.abs(plain).max())
    for first in (1000, 1777):
        fastndp.train(target, **settings | {"transitions": first}, out=tmp_path / str(first))
        own = {} if target == "paper" else {"model": target}
        longer = fastndp.resume(tmp_path / str(first), transitions=3000, **own)
        assert np.array_equal(longer.history["weights"][-1], fused[-1])


def test_fused_code_is_kept_and_follows_an_edit(fuse, monkeypatch):
    def cost(level):
        rule = eval(f"lambda state: max({level} - state.sum(), 0)")
        return fastndp.evaluate(fastndp.LostSales(), rule, paths=2, steps=100).mean

    expected = [cost(20), cost(30)]
    fuse()
    assert [cost(20), cost(30)] == pytest.approx(expected, rel=1e-12)
    monkeypatch.setattr(fusing, "_fused", {})
    monkeypatch.setattr(fusing, "_compiled", None)
    assert [cost(20), cost(30)] == pytest.approx(expected, rel=1e-12) and len(fusing._fused) == 2


def test_a_function_is_fused_once(fuse):
    def policy(state):
        return max(28 - state.sum(), 0)

    fuse()
    fastndp.evaluate(fastndp.LostSales(), policy, paths=2, steps=100)
    before = len(fusing._fused)
    fastndp.evaluate(fastndp.LostSales(), policy, paths=2, steps=100)
    assert len(fusing._fused) == before


def test_fused_code_names_the_state_of_a_mistake(fuse):
    parts = {"start": start, "candidates": candidates, "step": step, "baseline": candidates}
    model = fastndp.Model(state_size=1, params={"costs": np.ones(170)}, **parts)
    fuse()
    with pytest.raises(fastndp.RunError, match=r"post-decision state \[170\].*IndexError"):
        fastndp.evaluate(model, fastndp.baseline(model))


@pytest.mark.parametrize(
    "model",
    [
        fastndp.Retailer(stores=3, warehouse_delay=0),
        fastndp.LostSales(),
        fastndp.Machines(machines=3),
        fastndp.Tetris(),
        staffing(),
    ],
)
def test_one_state_gets_the_action_that_it_gets_among_many(model):
    policy = fastndp.baseline(model, model.first_levels() if len(model.first_levels()) else None)
    states = model.to_public_states(random_walk(model, 60).log.states)
    many = policy(states)
    for state, action in zip(states, many, strict=True):
        one = policy._at_once(state.tolist())
        assert np.array_equal(one, action) and np.asarray(one).dtype == many.dtype
    for wrong in (states[0] * np.nan, states[0][:-1].repeat(3), "many"):
        with pytest.raises(fastndp.InputError, match="state: must"):
            policy(wrong)
