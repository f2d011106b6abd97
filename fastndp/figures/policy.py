"""What a policy does, and where its cost comes from, beside the baseline."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy
from fastndp.core.simulation import new_log, new_simulation, run_to, stream_key
from fastndp.errors import InputError
from fastndp.figures.canvas import literal, new_figure
from fastndp.support.schema import spelled, unknown

Variables = dict[str, np.ndarray]
_POINTS, _ROLLOUT_POINTS = 20_000, 1500
_DOTS, _CELLS = 3000, 60


def _visited(model: ModelBase, policy: Policy) -> Variables:
    points = _ROLLOUT_POINTS if policy.paced_by else min(_POINTS, 2**22 // model.public_state_size)
    log, kept = new_log(model, model.warmup + points), slice(model.warmup, None)
    run_to(new_simulation(model, policy, stream_key(0, "figure"), log=log), len(log.costs))
    states = model.to_public_states(log.states[kept])
    actions = model.translation().actions(log.states[kept], log.posts[kept], log.actions[kept])
    actions = actions.reshape(points, -1)
    return {
        **model.measures(states, actions),
        **dict(zip(model.state_names, states.T, strict=True)),
        **dict(zip(model.action_names, actions.T, strict=True)),
    }


def _is_whole(values: np.ndarray) -> bool:
    return bool((values == np.rint(values)).all())


def _edges(values: np.ndarray) -> np.ndarray:
    if _is_whole(values):
        width = np.ptp(values) // _CELLS + 1
        return np.arange(values.min() - 0.5, values.max() + width, width)
    return np.histogram_bin_edges(values, _CELLS // 2)


def _draw_row(figure: Any, sides: dict[str, Variables], over: Sequence[str], action: str) -> None:
    panels = figure.subplots(1, len(sides), sharex=True, sharey=True, squeeze=False)[0]
    names = (*over, action)
    pooled = [np.concatenate([side[name] for side in sides.values()]) for name in names]
    for at, (axes, (title, side)) in enumerate(zip(panels, sides.items(), strict=True)):
        if len(over) == 1:
            dots = (side[name][:: len(side[name]) // _DOTS + 1] for name in names)
            axes.plot(*dots, ".", color=f"C{at}", markersize=5, alpha=0.35, rasterized=True)
        else:
            edges = [_edges(each) for each in pooled[:2]]
            totals, counts = (
                np.histogram2d(side[over[0]], side[over[1]], edges, weights=weights)[0]
                for weights in (side[action], None)
            )
            means = np.ma.masked_where(counts == 0, totals / np.maximum(counts, 1))
            limits = {"vmin": pooled[2].min(), "vmax": pooled[2].max()}
            cells = axes.pcolormesh(*edges, means.T, rasterized=True, **limits)
        axes.set(title=literal(title), xlabel=literal(names[0], 34))
    panels[0].set_ylabel(literal(names[1], 30))
    for axis, values in zip((panels[0].xaxis, panels[0].yaxis), pooled, strict=False):
        axis.set_major_locator(MaxNLocator(6, integer=_is_whole(values), steps=[1, 2, 5, 10]))
    if len(over) == 2:
        figure.colorbar(cells, ax=panels, label=literal(f"{action} (mean)", 30))


def _draw_parts(axes: Any, model: ModelBase, sides: dict[str, dict[str, float]]) -> None:
    names = [name for name in model.cost_parts if any(name in parts for parts in sides.values())]
    height = 0.8 / len(sides)
    for at, (title, parts) in enumerate(sides.items()):
        others = [f"{name} {value:.3g}" for name, value in parts.items() if name not in names]
        label = literal(title + f" ({', '.join(others)})" * bool(others))
        places = np.arange(len(names)) + (at + 0.5) * height - 0.4
        axes.barh(places, [parts.get(name, 0) for name in names], height, label=label)
    axes.set_yticks(range(len(names)), map(literal, names))
    axes.invert_yaxis()
    axes.set_xlabel(
        f"mean {model.reward_name or 'cost'} of {'an episode' if model.episodic else 'a step'}"
    )
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False, ncols=2)


def policy_figure(
    model: ModelBase,
    policies: Mapping[str, Policy],
    parts: dict[str, dict[str, float]],
    over: str | Sequence[str] | None,
) -> Figure:
    """A column for each policy, over the states that it visits."""
    sides = {name: _visited(model, policy) for name, policy in policies.items()}
    rows, known = model.figure_axes(), next(iter(sides.values()))
    if over is not None:
        names = tuple(spelled(name, known) for name in ([over] if isinstance(over, str) else over))
        for name in (name for name in names if name not in known):
            raise InputError(f"over: {unknown('variable', name, known)}")
        if len(names) not in (1, 2):
            raise InputError("over: should name one state variable, or two")
        rows = [(names, action) for action in dict.fromkeys(action for _, action in rows)]
    has_parts = any(name in model.cost_parts for each in parts.values() for name in each)
    heights = [3.2] * len(rows) + [2.4] * has_parts
    figure = new_figure(1.4 + 3.4 * max(len(sides), 1.5), sum(heights))
    strips = figure.subfigures(len(heights), 1, squeeze=False, height_ratios=heights)[:, 0]
    for strip, (variables, action) in zip(strips, rows, strict=False):
        _draw_row(strip, sides, variables, action)
    if has_parts:
        _draw_parts(strips[-1].subplots(), model, parts)
    return figure
