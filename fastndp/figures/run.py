"""The figures of training runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from fastndp.errors import InputError
from fastndp.figures import literal, new_figure, save
from fastndp.figures.policy import policy_figure

if TYPE_CHECKING:
    from fastndp.runs.api import Run

_MARGIN = 0.08


def _transitions_axis(axes: Any) -> None:
    axes.set_xlabel("transitions")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _draw_weights(axes: Any, times: np.ndarray, weights: np.ndarray) -> None:
    """The first fiftieth of a run can swing a thousand times wider, so it may leave the frame."""
    lines = np.stack(np.broadcast_arrays(times, weights.T), axis=-1)
    colours = [f"C{index % 10}" for index in range(len(lines))]
    axes.add_collection(LineCollection(list(lines), colors=colours, linewidths=0.9))
    shown = np.vstack([weights[:1], weights[times >= times[-1] / 50]])
    margin = _MARGIN * (np.ptp(shown) or abs(shown.max()) or 1)
    axes.set(xlim=(0, max(times[-1], 1)), ylim=(shown.min() - margin, shown.max() + margin))
    axes.yaxis.set_major_formatter("{x:,.10g}")


def weights_figure(runs: Mapping[str, "Run"]) -> Figure:
    """A column for each run. The constant's weight, which can dwarf the rest, is set apart."""
    figure = new_figure(max(4.2 * len(runs), 7), 5.4)
    constant = int(any(run.record.facts["constant"] for run in runs.values()))
    panels = figure.subplots(
        1 + constant, len(runs), sharex=True, squeeze=False, height_ratios=[1, 3][-1 - constant :]
    )
    for column, (name, run) in zip(panels.T, runs.items(), strict=True):
        times, weights = run.history["transitions"], run.history["weights"]
        column[0].set_title(literal(name))
        if constant:
            _draw_weights(column[0], times, weights[:, :1])
        _draw_weights(column[-1], times, weights[:, constant:])
        _transitions_axis(column[-1])
    panels[0, 0].set_ylabel("constant")
    panels[-1, 0].set_ylabel("other weights" if constant else "weights")
    return figure


def learning_figure(runs: Mapping[str, "Run"]) -> Figure:
    figure, first = new_figure(7, 4.2), next(iter(runs.values()))
    axes, reward = figure.subplots(), first.description["reward_name"]
    sign, shown = -1 if reward else 1, []
    for name, run in runs.items():
        times, cost, se = (run.checks[key] for key in ("transitions", "cost", "cost_se"))
        axes.plot(times, sign * cost, marker=".", label=literal(name))
        axes.fill_between(times, sign * cost - se, sign * cost + se, alpha=0.2, linewidth=0)
        shown.append(sign * cost)
    baseline = first.record.arrays.get("baseline/check_costs")
    if baseline is not None:
        axes.axhline(sign * baseline.mean(), color="black", linestyle="--", label="baseline")
    costs = np.concatenate(shown)
    if costs.min() > 0 and costs.max() > 5 * costs.min():
        axes.set_yscale("log")
    axes.set_ylabel(f"{reward or 'cost'} of the greedy policy (± 1 s.e.)")
    axes.set_title("Validation during learning, on the same random numbers")
    _transitions_axis(axes)
    axes.legend()
    return figure


def draw_run(run: "Run", folder: Path, with_policy: bool) -> list[Path]:
    if not run.history:
        raise InputError("this run has no history to draw yet: resume it first")
    named = {run.description["model"]["name"]: run}
    figures = {"weights": weights_figure(named)}
    if run.checks:
        figures["learning"] = learning_figure(named)
    if with_policy and run.finished and run.model.layout.max_candidates > 1:
        figures["policy"] = policy_figure(run)
    return [save(figure, folder / f"{name}.png") for name, figure in figures.items()]
