"""Every learner, feature map, exploration rule and model together."""

import itertools

import numpy as np
import pytest
from helpers import quick, staffing

import fastndp
from fastndp.runs.execution import plan
from fastndp.training.pipeline import prepare

MODELS = {
    "retailer": lambda: fastndp.Retailer(
        stores=1, warehouse_delay=0, store_delay=1, warehouse_capacity=5, store_capacity=4
    ),
    "lost-sales": lambda: fastndp.LostSales(lead_time=2, demand_mean=1),
    "machines": lambda: fastndp.Machines(machines=2, buffer=1),
    "tetris": lambda: fastndp.Tetris(width=4, height=5),
    "own": lambda: staffing().with_keys({"room": 10}),
}
SUMMARIES = {"retailer": "totals", "machines": "pairs", "tetris": "dellacherie"}
LEARNERS = ["lspe", "block-lspe", "td", "lstd", {"kind": "returns", "horizon": 20}]
EXPLORATION = ["greedy", "epsilon", "softmax", "noise"]
CONTROLS = ["optimistic", {"kind": "approximate", "every": 100}, "fixed"]


def expected_refusal(model, features, exploration, control):
    """Words from the reason, or None."""
    kind = features["kind"] if isinstance(features, dict) else "both"
    if {"marginal": "retailer", "projection": "lost-sales"}.get(kind, model) != model:
        return "only"
    if isinstance(features, dict) and features.get("on") == "none":
        return "unknown summary"
    if exploration == "softmax" and (kind == "marginal" or control == "fixed"):
        return "softmax needs"
    if kind == "table" and model == "tetris":
        return "the limit is"
    return None


@pytest.mark.parametrize("name", MODELS)
def test_each_combination_runs_or_is_refused_with_its_reason(name):
    model, summary = MODELS[name](), SUMMARIES.get(name, "none")
    maps = [
        *({"kind": kind} for kind in ("linear", "quadratic", "table", "marginal", "projection")),
        {"kind": "rbf", "gaussians": 8},
        {"kind": "polynomial", "degree": 2},
        {"kind": "custom", "on": summary},
        {"kind": "rbf", "gaussians": 8, "on": summary},
        [{"kind": "linear"}, {"kind": "rbf", "gaussians": 4}],
    ]
    combinations = itertools.product(maps, LEARNERS, EXPLORATION)
    for (features, learner, exploration), control in zip(combinations, itertools.cycle(CONTROLS)):
        settings = quick(
            transitions=300,
            baseline={"steps": 10},
            pilot={"transitions": 300},
            validation={"every": 0, "steps": 10},
            search={"generations": 0},
            evaluation={"paths": 2, "steps": 10},
            learner=learner,
            exploration=exploration,
            control=control,
        )
        settings["features"] = features
        if reason := expected_refusal(name, features, exploration, control):
            with pytest.raises(fastndp.InputError, match=reason):
                prepare(plan(model, settings).training)  # a table's size comes from the pilot run
        else:
            run = fastndp.train(model, threads=1, **settings)
            assert np.isfinite(run.weights).all() and np.isfinite(run.report["cost"])
            assert run.transitions == 300
