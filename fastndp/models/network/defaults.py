"""A network's training settings, from its size and the length of its history."""

from typing import Any

import numpy as np

from fastndp.models.network.course import Course

_PATHS = 32
# Work is counted in periods of a site.
_LAW_WORK, _LAW_STEPS = 6e7, (300, 3000)
_USUAL_SALES, _USUAL_WORK, _FEWEST_STEPS = 7e5, 2.2e8, 600
_EVALUATED = 1e7


def _under_a_law(sites: int, a_step: int) -> dict[str, Any]:
    work = _LAW_WORK * max(sites / 30, 1)
    return {
        "transitions": a_step * int(np.clip(work / (a_step * sites), *_LAW_STEPS)),
        "features": {"width": 16},
        "validation": {"steps": min(2000, 50_000 // sites + 200)},
        "evaluation": {
            "steps": int(np.clip(round(_EVALUATED / 100 / (sites + 5), -2), 500, 10_000))
        },
    }


def _on_a_history(sites: int, a_step: int, sales: int) -> dict[str, Any]:
    """The fewer the sales, the sooner a network overfits them."""
    work = _USUAL_WORK * max(sales / _USUAL_SALES, 1) ** 0.3
    steps = max(min(0.5 * sales**0.75, work / (a_step * sites)), _FEWEST_STEPS)
    return {
        "transitions": a_step * int(steps),
        "learner": {
            "rate": 0.02,
            "decay": float(f"{np.clip(6000 / sales, 0.01, 1):.2g}"),
            "average": int(np.clip(steps / 8, 100, 500)),
        },
    }


def defaults_of(course: Course) -> dict[str, Any]:
    chain, a_step = course.model.chain, _PATHS * course.steps
    if chain.history:
        sales = np.count_nonzero(course.sizes) * course.stop * int(chain.sells.sum())
        sized = _on_a_history(len(chain.sites), a_step, int(sales))
    else:
        sized = _under_a_law(len(chain.sites), a_step)
    usual: dict[str, Any] = {
        "features": {"kind": "policy"},
        "learner": {"kind": "gradient", "discount": 1.0, "paths": _PATHS, "leak": course.leak},
        "exploration": {"kind": "greedy", "targets": "taken"},
        "control": {"kind": "optimistic", "restart_every": 0},
        "validation": {"every": 1000},
        "search": {"generations": 0},
    }
    return sized | {name: table | sized.get(name, {}) for name, table in usual.items()}
