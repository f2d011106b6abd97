"""Evaluation, `run.policy` and exact solving through Python, warm."""

from collections.abc import Callable
from typing import Any

import numpy as np

import fastndp
from bench.timing import SHORT_BASELINE, Row, Timed, interleave, paced

_BATCH, _STEPS = 10_000, 50_000
_SHORT_RUN = {
    "transitions": 30_000,
    "baseline": SHORT_BASELINE,
    "pilot": {"transitions": 10_000},
    "search": {"generations": 0},
    "validation": {"every": 0, "fall_back": False},
    "evaluation": {"paths": 2, "steps": 100},
}
_SOLVED = {
    "lost sales, lead time 2": fastndp.LostSales(lead_time=2),
    "lost sales, lead time 4": fastndp.LostSales(),
    "3 machines": fastndp.Machines(machines=3),
    "7 machines": fastndp.Machines(machines=7),
}


def _each(work: Callable[[], Any], duration: float) -> float:
    def repeat(count: int) -> None:
        for _ in range(count):
            work()

    return interleave(paced(repeat, duration), rounds=3)[0]


def _policy_rows(preset: str, duration: float) -> list[Row]:
    run = fastndp.train(preset, **_SHORT_RUN)  # type: ignore[arg-type]
    model, policy = run.model, run.policy
    visited = model.to_public_states(run.record.pilot_states)
    states = np.resize(visited, (_BATCH, visited.shape[1]))
    state = states[0]
    # Episodes may be short, and then more of them are needed to hide the fixed cost of a call.
    paths = _STEPS * 10 // fastndp.evaluate(model, policy, paths=10, steps=2000).steps
    evaluation = Timed(lambda: fastndp.evaluate(model, policy, paths=paths, steps=2000))
    whole = _each(evaluation, duration)
    steps = evaluation.result.steps + paths * model.warmup
    return [
        {"work": f"evaluate {preset}, a step", "ours": whole / steps},
        {
            "work": f"run.policy of {preset}, one state",
            "ours": _each(lambda: policy(state), duration),
            "limit": 5e-6,
        },
        {
            "work": f"run.policy of {preset}, a state of {_BATCH:,}",
            "ours": _each(lambda: policy(states), duration) / _BATCH,
        },
    ]


def run(quick: bool) -> list[Row]:
    duration = 0.03 if quick else 0.1
    presets = ("paper", "retailer", "lost-sales", "machines", "tetris")
    rows = [each for preset in presets for each in _policy_rows(preset, duration)]
    for name, model in list(_SOLVED.items())[: 3 if quick else None]:
        solving = Timed(lambda model=model: fastndp.solve(model))  # type: ignore[misc]
        rows.append({"work": f"solve {name}", "ours": min(solving(), solving())})
    return rows
