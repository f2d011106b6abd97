"""Mistakes that show only after the checker's short walk, and code that changes.

PYTEST_DONT_REWRITE: Numba cannot compile a rewritten `assert`.
"""

import collections
import enum
import math
import re

import numba
import numpy as np
import pytest
from helpers import ROOT, quick
from numba.experimental import jitclass

import fastndp
from fastndp import InputError, RunError

Late = collections.namedtuple("Late", "fault bad short")


def start(p, rng, state):
    state[0] = 0


def two_ways(p, state, menu):
    late = state[0] > 1000
    menu.add(0, 0.0)[0] = p.bad if late and p.fault == 0 else state[0]
    menu.add(1, p.bad if late and p.fault == 1 else 1.0)[0] = state[0]


def goes_wrong(p, post, rng, state):
    fault = p.fault if post[0] > 1000 else -1
    state[0] = p.bad if fault == 2 else post[0] + 1
    if fault == 4:
        rng.choice(p.short)
    if fault == 5:
        state.flat[10**9] = 1
    assert fault != 6, "the tank is empty"
    if fault == 7:
        rng.normal(0, -1.0)
    return p.bad if fault == 3 else 1.0, False


def with_bad(bad):
    """Parameters must be finite, so the bad number is made from one."""

    def candidates(p, state, menu):
        two_ways(Late(p.fault, p.huge * p.huge * bad, p.short), state, menu)

    def step(p, post, rng, state):
        return goes_wrong(Late(p.fault, p.huge * p.huge * bad, p.short), post, rng, state)

    params = {"fault": 0, "huge": 1e200, "short": [0.2, 0.2]}
    return fastndp.Model(state_size=1, start=start, candidates=candidates, step=step, params=params)


@pytest.mark.parametrize("bad", [0.0, 1.0], ids=["nan", "infinity"])
@pytest.mark.parametrize(
    ("fault", "words"),
    list(enumerate(["NaN or inf"] * 4 + ["sum to 1", "out of bounds", "is empty", "deviation"])),
)
def test_a_late_fault_stops_the_run(fault, words, bad):
    with pytest.raises(RunError, match=words):
        fastndp.train(with_bad(bad).with_keys({"fault": fault}), **quick())


def test_no_kernel_uses_a_test_that_fast_math_folds():
    sources = "".join(path.read_text() for path in (ROOT / "kernels").rglob("*.py"))
    assert not re.findall(r"\b(?:isfinite|isnan|isinf)\(", sources)


def writes(p, post, rng, state):
    p.rates[0] += 1
    return 0.0, False


def mistyped(p, post, rng, state):
    return p.rate[0], False


@pytest.mark.parametrize(
    ("step", "words"), [(writes, "read-only"), (mistyped, "did you mean 'rates'")]
)
def test_misuse_of_params_is_named_with_its_line(step, words):
    model = fastndp.Model(state_size=1, start=start, step=step, params={"rates": [1.0]})
    with pytest.raises(InputError, match=f"(?s){words}.*test_guards.py") as caught:
        model.check()
    assert len(str(caught.value)) < 400


def draws(p, post, rng, state):
    state[0] = rng.choice(p.drawn)
    return p.charge * state[0], False


def lists(p, post, listed):
    listed.add(0.5, 0.0)[0] = 0
    listed.add(0.5, 1.0)[0] = 1


@pytest.mark.parametrize(
    "wrong", [{"drawn": [0.48, 0.52, 0]}, {"drawn": [0.5, 0.499, 0.001]}, {"charge": 1.05}]
)
def test_step_must_agree_with_outcomes(wrong):
    params = {"drawn": [0.5, 0.5, 0], "charge": 1.0}
    model = fastndp.Model(state_size=1, start=start, step=draws, outcomes=lists, params=params)
    assert fastndp.solve(model).cost == pytest.approx(0.5)
    for use in (fastndp.solve, fastndp.train):
        with pytest.raises(InputError, match="disagree"):
            use(model.with_keys(wrong))


def test_a_presets_name_is_no_model():
    for use in (fastndp.solve, fastndp.baseline, lambda name: fastndp.evaluate(name, min)):
        with pytest.raises(InputError, match="preset"):
            use("lost-sales")


def as_ufunc(wage):
    helper = numba.vectorize(lambda x: x + wage)
    return lambda: helper(0.0)


def as_jitclass(wage):
    @jitclass([("hours", numba.float64)])
    class Shift:
        def __init__(self):
            self.hours = 1

        def pay(self):
            return wage * self.hours

    return lambda: Shift().pay()


def as_enum(wage):
    rates = enum.IntEnum("Rates", {"WAGE": wage})
    return lambda: rates.WAGE.value


def as_large_array(wage):
    table = np.zeros(10**6)
    table[500_000] = wage
    return lambda: table[500_000]


def with_signature(wage):
    whole = numba.njit("int64(float64)")(lambda x: x)
    return lambda: whole(wage + 0.7)


def paying(helper):
    def step(p, post, rng, state):
        state[0] = 0
        return float(helper()), False

    return fastndp.Model(state_size=1, start=start, step=step)


@pytest.mark.parametrize("kind", [as_ufunc, as_jitclass, as_enum, as_large_array, with_signature])
def test_code_is_known_by_what_is_compiled(kind):
    models = [paying(kind(wage)) for wage in (3, 7, 3)]
    assert [fastndp.evaluate(m, lambda s: 0, paths=2, steps=9).mean for m in models] == [3, 7, 3]
    assert models[0].fingerprint() == models[2].fingerprint() != models[1].fingerprint()


def test_what_cannot_be_tracked_is_refused():
    thing = type("Thing", (), {"wage": 3})()
    with pytest.raises(InputError, match="cannot tell when a Thing changes"):
        paying(lambda: thing.wage).check()


FEE = 3.0


def one_way(p, state, menu):
    menu.add(0, FEE)[0] = 0


def pays_fee(p, post, rng, state):
    state[0] = 0
    return FEE, False


def test_an_old_policy_is_charged_by_the_new_model_alone(monkeypatch):
    model = fastndp.Model(
        state_size=1, start=start, step=pays_fee, candidates=one_way, baseline=one_way
    )
    old = fastndp.baseline(model)
    monkeypatch.setitem(globals(), "FEE", math.pi)
    assert fastndp.evaluate(model, old, paths=2, steps=9).mean == pytest.approx(2 * math.pi)
