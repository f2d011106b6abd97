import json

import numpy as np
import pytest
from click.testing import CliRunner

import fastndp
from fastndp.cli import commands
from fastndp.core.operations import Operations
from fastndp.profiling import profiler as profiling
from fastndp.runs.execution import plan
from fastndp.training.operations import count_operations
from fastndp.training.pipeline import prepare
from fastndp_kernels.lowlevel import peak

QUICK = {"baseline": {"steps": 500, "search": "pattern"}, "pilot": {"transitions": 2000}}


@pytest.fixture(autouse=True)
def short(monkeypatch):
    monkeypatch.setattr(profiling, "_LEAST_SECONDS", 0.2)


def start(p, rng, state):
    state[0] = 0


def candidates(p, state, menu):
    post = 0.0
    for _ in range(p.listing):
        post = np.sin(post + state[0])
    for action in range(3):
        menu.add(action)[0] = post + action


def step(p, post, rng, state):
    state[0] = rng.uniform()
    for _ in range(p.stepping):
        state[0] = np.sin(state[0] + 1)
    return abs(post[0]), False


@pytest.mark.parametrize(("key", "stage"), [("listing", "candidates"), ("stepping", "noise")])
def test_the_stage_that_does_all_the_work_gets_the_samples(key, stage):
    functions = {"start": start, "candidates": candidates, "step": step}
    params = {"listing": 0, "stepping": 0, key: 2000}
    model = fastndp.Model(name="retailer", state_size=1, params=params, **functions)
    report = fastndp.profile(model, features="linear", **QUICK).report
    stages = report["stages"]
    assert max(stages, key=lambda name: stages[name]["share"]) == stage
    assert stages[stage]["operations"] is None
    assert report["candidates_per_step"] == 3
    # The sampled loop's stage against the clock of its unsampled twin.
    assert 0.6 < stages[stage]["seconds"] / report["loop_seconds"] < 1.6
    assert stages[stage]["share"] > 0.9


def test_command_line(tmp_path):
    arguments = ["profile", "lost-sales", "--set", "features=quadratic", "--out", str(tmp_path)]
    text = CliRunner().invoke(commands, arguments, catch_exceptions=False).stdout
    assert all(word in text for word in ("scoring", "unsampled loop", "GFLOP/s", "bits"))
    again = CliRunner().invoke(commands, [*arguments, "--transitions", "2e6", "--json"])
    report = json.loads(again.stdout)
    assert report["transitions"] >= 2_000_000
    assert (report["compile"]["from_cache"], report["compile"]["seconds"]) == (True, 0)
    assert (tmp_path / "profile.png").read_bytes().startswith(b"\x89PNG")


def test_the_papers_operations():
    job = plan("paper", QUICK).training
    prepare(job)
    counts = count_operations(job, rows=5, candidates=40)
    # The stores count as one: 3 coordinates are shared, 2 belong to a row, the order is looked up.
    assert counts["scoring"] == Operations(63 * (12 + 25), 63 * (6 + 5 * (4 + 14) + 80))
    assert counts["update"].double == pytest.approx(5 * 2 * 64**2, rel=0.02)


@pytest.mark.parametrize(
    ("function", "lanes", "dtype"),
    [(peak.doubles, peak.DOUBLE_LANES, np.float64), (peak.singles, peak.SINGLE_LANES, np.float32)],
)
def test_the_peak_kernel_does_every_operation_that_it_counts(function, lanes, dtype):
    first = np.random.default_rng(1).uniform(2, 9, peak.CHAINS * lanes).astype(dtype)
    values = first.copy()
    function(values, 7)
    np.testing.assert_allclose(values, 1 + (first - 1) * 0.75**7, rtol=1e-5)
