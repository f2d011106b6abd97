"""Tune a network's baseline."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from fastndp.core.simulation import stream_key
from fastndp.methods.descent import Descent, Gradient
from fastndp.models.network.course import Course
from fastndp.models.network.learning import Rules
from fastndp.models.network.policies import levels_of
from fastndp.models.network.rules import Design, Forecast
from fastndp.support.progress import bar
from fastndp_kernels.lowlevel.arrays import Floats
from fastndp_kernels.lowlevel.lanes import PATHS

_TUNING_WORK, _TUNING_STEPS = 2e7, (150, 1000)  # periods of a site
_FORECASTS = list(
    itertools.starmap(Forecast, itertools.product((0.07, 0.15, 0.3, 0.5), (0, 0.5, 1)))
)


def _tuned(rules: Rules, first: Floats, key: int, steps: int, progress: Any) -> Floats:
    settings = Gradient(rate=0.05, average=max(steps // 8, 1), leak=rules.course.leak)
    descent = Descent(rules, settings, first, key)
    for step in range(steps):
        descent.step(step, step / steps)
        progress.update()
    return descent.weights


def tuned_levels(course: Course) -> Floats:
    """The safety factors by their gradient; between two such searches, the forecast on a grid."""
    chain, key = course.model.chain, stream_key(course.seed, "baseline")
    design, sites = Design(chain, Forecast(), None), len(chain.sites)
    steps = int(np.clip(_TUNING_WORK / (2 * PATHS * course.steps * sites), *_TUNING_STEPS))
    weights = design.plain_weights(0)

    def cost(forecast: Forecast) -> float:
        batch = Rules(course, replace(design, forecast=forecast), weights).batch()
        singles, unused = weights.astype(np.float32), np.zeros(len(weights), np.float32)
        return sum(batch(singles, key ^ at, 0.0, unused) for at in range(steps // 12))

    with bar("tuning the baseline", steps + steps // 4 * bool(chain.history), "steps") as progress:
        if chain.history:
            weights = _tuned(Rules(course, design, weights), weights, key, steps // 4, progress)
            design = replace(design, forecast=min(_FORECASTS, key=cost))
        weights = _tuned(Rules(course, design, weights), weights, key, steps, progress)
    return levels_of(chain, design.forecast, weights[:sites])
