"""What a policy does, and where its cost comes from, beside the baseline."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from fastndp.core.policy import Policy
from fastndp.core.simulation import new_log, new_simulation, run_to, stream_key
from fastndp.figures import new_figure

if TYPE_CHECKING:
    from fastndp.runs.api import Run

_POINTS = 1500


def _behaviour(run: "Run", policy: Policy) -> dict[tuple[str, str], tuple[np.ndarray, np.ndarray]]:
    model = run.model
    log = new_log(model, model.warmup + _POINTS)
    run_to(new_simulation(model, policy, stream_key(0, "figure"), log=log), len(log.costs))
    states = model.to_public_states(log.states[model.warmup :])
    return model.behaviour(states, policy(states))


def _draw_parts(axes: Any, report: dict[str, Any]) -> None:
    sides = {report["policy"]: report["parts"], "baseline": report["baseline_parts"]}
    for offset, (name, parts) in zip((-0.2, 0.2), sides.items(), strict=True):
        costs = {part: value for part, value in parts.items() if part != "fill rate"}
        label = f"{name} (fill rate {parts['fill rate']:.1%})"
        axes.barh(np.arange(len(costs)) + offset, list(costs.values()), 0.4, label=label)
    axes.set_yticks(range(len(costs)), list(costs))
    axes.invert_yaxis()
    axes.set_xlabel("mean a step")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)


def policy_figure(run: "Run") -> Figure:
    policies = {run.policy.name: run.policy, "baseline": run.baseline}
    sides = {name: _behaviour(run, policy) for name, policy in policies.items() if policy}
    labels = list(sides[run.policy.name])
    has_parts = "fill rate" in (run.report["baseline_parts"] or ())
    figure = new_figure(4.4 * (len(labels) + has_parts), 4.2)
    panels = figure.subplots(1, len(labels) + has_parts, squeeze=False)[0]
    for axes, (across, up) in zip(panels, labels, strict=False):
        for name, behaviour in sides.items():
            axes.plot(*behaviour[across, up], ".", markersize=4, alpha=0.35, label=name)
        axes.set(xlabel=across, ylabel=up)
    for handle in panels[0].legend(loc="upper right").legend_handles:
        handle.set_alpha(1)
    if has_parts:
        _draw_parts(panels[-1], run.report)
    return figure
