"""The paper's table and claims: for one seed, and over several."""

from collections.abc import Mapping, Sequence
from statistics import mode
from typing import Any

import numpy as np

from fastndp.core.estimate import Estimate, paired_ratio
from fastndp.core.policy import Policy
from fastndp.core.simulation import new_log, new_simulation, run_to, stream_key
from fastndp.methods.learners import negligible_horizon
from fastndp.runs.result import Run
from fastndp.training.report import SETTLED_DRIFT
from fastndp_kernels.engine import loop

BASELINE, GREEDY, EXPLORING, LINEAR, OURS = "s-type", "RBF", "RBF, ε-greedy", "linear", "ours"
# Their Table 2: average cost and average cost-to-go. It prints 1199.3 as "11993".
_PUBLISHED = {
    BASELINE: (1106.4, 110_790),
    GREEDY: (1090.4, 108_115),
    EXPLORING: (1199.3, 119_124),
    LINEAR: (1742.7, 173_990),
}
_ELSEWHERE = 0.25  # of the greedy weights' length
_LITTLE = 0.01  # of the constant's weight
_MOST_SEEDS = 0.9  # a claim holds if it does on this share of them

Costs = tuple[Estimate, Estimate]
Findings = dict[str, Any]


def validate(run: Run, policy: Policy) -> Costs:
    """Each path's mean cost, and the mean over the same days of the M-step cost-to-go."""
    model, discount = run.model, run.settings.learner.discount
    paths, steps, warmup = (run.report["evaluation"][key] for key in ("paths", "steps", "warmup"))
    horizon = negligible_horizon(discount)
    # How much each day's cost counts towards the mean cost-to-go.
    shares = np.convolve(np.ones(steps), discount ** np.arange(horizon)) / steps
    log = new_log(model, warmup + len(shares), with_states=False)
    sim = new_simulation(model, policy, stream_key(run.settings.seed, "evaluation"), log=log)
    means = np.zeros((2, paths))
    for path in range(paths):
        loop.begin_path(sim, path)
        log.count = sim.time = 0
        run_to(sim, len(log.costs))
        costs = log.costs[warmup:]
        means[:, path] = costs[:steps].mean(), np.sum(costs * shares)
    return Estimate(means[0]), Estimate(means[1])


def _row(name: str, costs: Mapping[str, Costs]) -> dict[str, Any]:
    row: dict[str, Any] = {"method": name}
    for at, measure in enumerate(("cost", "cost_to_go")):
        own = costs[name][at]
        ratio, residuals = paired_ratio(own.samples, costs[BASELINE][at].samples)
        row |= {
            measure: own.mean,
            f"{measure}_se": own.se,
            f"{measure}_percent": 100 * ratio,
            f"{measure}_percent_se": 100 * Estimate(residuals).se,
        }
        if name in _PUBLISHED:
            row[f"paper_{measure}_percent"] = 100 * _PUBLISHED[name][at] / _PUBLISHED[BASELINE][at]
    return row


def _span(shares: Sequence[float]) -> str:
    low, middle, high = (f"{each:.2%}" for each in np.percentile(shares, [0, 50, 100]))
    return middle if len(shares) == 1 else f"{middle} (from {low} to {high})"


def _verdict(claim: str, holds: Sequence[Any], evidence: str) -> dict[str, Any]:
    held = int(sum(holds))
    verdict = {"holds": held >= _MOST_SEEDS * len(holds), "held_on": held}
    return {"claim": claim, **verdict, "evidence": evidence}


def _moved(runs: Sequence[Run]) -> str:
    return _span([run.report["drift_without_constant"] for run in runs])


def _converges(claim: str, runs: Sequence[Run]) -> dict[str, Any]:
    moved = f"they moved {_moved(runs)} over the last tenth"
    holds = [run.report["settled"] for run in runs]
    return _verdict(claim, holds, f"{moved}; we call under {SETTLED_DRIFT:.0%} settled")


def _elsewhere(greedy: Sequence[Run], exploring: Sequence[Run]) -> dict[str, Any]:
    apart = [
        float(np.linalg.norm((b.weights - a.weights)[1:]) / (np.linalg.norm(a.weights[1:]) or 1.0))
        for a, b in zip(greedy, exploring, strict=True)
    ]
    return _verdict(
        "ε-greedy's converge elsewhere",
        [
            run.report["settled"] and far > _ELSEWHERE
            for run, far in zip(exploring, apart, strict=True)
        ],
        f"they moved {_moved(exploring)}, and ended {_span(apart)} from the greedy weights; "
        f"we call over {_ELSEWHERE:.0%} elsewhere",
    )


def _little(runs: Sequence[Run]) -> dict[str, Any]:
    constants = np.array([abs(run.weights[0]) or 1.0 for run in runs])
    largest = [np.abs(run.weights[1:]).max() for run in runs] / constants
    varied = [run.value(run.record.pilot_posts).std() for run in runs] / constants
    return _verdict(
        "The linear model ends as little but a constant",
        largest < _LITTLE,
        f"its largest other weight is {_span(largest)} of the constant's (we call under "
        f"{_LITTLE:.0%} little), and its values vary by {_span(varied)} of it",
    )


def _medians(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {
        key: first if isinstance(first, str) else float(np.median([row[key] for row in rows]))
        for key, first in rows[0].items()
    }


def findings(runs: Mapping[str, Sequence[Run]], costs: Sequence[Mapping[str, Costs]]) -> Findings:
    """Each method's runs and all their costs, a seed each. A figure is the median over those."""
    rows = {name: _medians([_row(name, each) for each in costs]) for name in (BASELINE, *runs)}
    drift = ("drift", "drift_without_constant")
    found = {
        "transitions": runs[GREEDY][0].transitions,
        "baseline_levels": list(mode(tuple(run.record.levels.tolist()) for run in runs[GREEDY])),
        "table": [rows[name] for name in _PUBLISHED],
        "drift": {
            name: _medians([{key: run.report[key] for key in drift} for run in seeds])
            for name, seeds in runs.items()
        },
        "claims": [
            _converges("The RBF weights converge", runs[GREEDY]),
            _elsewhere(runs[GREEDY], runs[EXPLORING]),
            _little(runs[LINEAR]),
        ],
    }
    if OURS in runs:
        found[OURS] = rows[OURS] | _converges("Its weights converge", runs[OURS])
    return found
