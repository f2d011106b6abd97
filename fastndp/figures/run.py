"""The figures of training runs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from fastndp.core.adoption import adopt
from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy
from fastndp.errors import InputError, RunError
from fastndp.exact import Solution, solve
from fastndp.figures.canvas import (
    draw_spread,
    is_wide,
    known_format,
    literal,
    new_figure,
    save,
    transitions_axis,
)
from fastndp.figures.convergence import convergence_figure
from fastndp.figures.curves import Curves
from fastndp.figures.policy import policy_figure
from fastndp.figures.timeline import timeline_figure
from fastndp.support.schema import Real, parsed

_MARGIN = 0.08
_QUICK_SOLVE: dict[str, Any] = {"max_states": 100_000, "memory": 1e8, "max_sweeps": 3000}


def draw_weights(axes: Any, times: np.ndarray, weights: np.ndarray, log: bool = False) -> None:
    """The first fiftieth of a run can swing a thousand times wider, so it may leave the frame."""
    lines = np.stack(np.broadcast_arrays(times, weights.T), axis=-1)[:, int(log) :]
    colours = [f"C{index % 10}" for index in range(len(lines))]
    axes.add_collection(LineCollection(list(lines), colors=colours, linewidths=0.9))
    shown = weights[times >= times[-1] / 50]
    margin = _MARGIN * (np.ptp(shown) or abs(shown.max()) or 1)
    transitions_axis(axes, log)
    axes.set_xlim(times[1] if log else 0, max(times[-1], 1))
    axes.set_ylim(shown.min() - margin, shown.max() + margin)
    axes.yaxis.set_major_formatter("{x:,.10g}")


def weights_figure(runs: Mapping[str, Curves], log: bool = False) -> Figure:
    """A column for each run. The constant's weight, which can dwarf the rest, is set apart."""
    figure = new_figure(max(4.2 * len(runs), 7), 5.4)
    constant = int(any(run.constant for run in runs.values()))
    panels = figure.subplots(
        1 + constant, len(runs), sharex=True, squeeze=False, height_ratios=[1, 3][-1 - constant :]
    )
    for column, (name, run) in zip(panels.T, runs.items(), strict=True):
        times, weights = run.history["transitions"], run.history["weights"]
        column[0].set_title(literal(name))
        log = log and len(times) > 2
        if constant:
            draw_weights(column[0], times, weights[:, :1], log)
            column[0].set_xlabel("")
        draw_weights(column[-1], times, weights[:, constant:], log)
    panels[0, 0].set_ylabel("constant")
    panels[-1, 0].set_ylabel("other weights" if constant else "weights")
    return figure


def _dwarfs(firsts: np.ndarray, later: np.ndarray) -> bool:
    """If so, the check before any learning may leave the frame."""
    return len(later) > 6 and 0 < 5 * np.ptp(later) < np.abs(firsts - later.mean()).max()


def learning_figure(
    runs: Mapping[str, Sequence[Curves]], optimum: float | None = None, log: bool = False
) -> Figure:
    """Each method has a run for each seed."""
    figure, firsts = new_figure(7, 4.2), next(iter(runs.values()))
    axes, reward = figure.subplots(), firsts[0].reward_name
    sign, shown, bands = -1 if reward else 1, [], []
    for name, seeds in runs.items():
        checks = [run.checks for run in seeds]
        # A cost is infinite if some episodes did not finish.
        costs = [
            sign * np.where(np.isfinite(each["cost"]), each["cost"], np.nan) for each in checks
        ]
        times, error = [each["transitions"] for each in checks], checks[0]["cost_se"]
        middle, *band = draw_spread(axes, times, costs, error, marker=".", label=literal(name))
        shown.append(middle)
        bands += [edge[1:] for edge in band]
    baselines = [run.baseline_costs for run in firsts if run.baseline_costs is not None]
    if baselines and np.isfinite(level := np.median(np.mean(baselines, axis=1))):
        axes.axhline(sign * level, color="black", ls="--", label="baseline")
    if optimum is not None:
        axes.axhline(
            sign * optimum, color="C2", ls=":", label="optimum (exact, so not on these numbers)"
        )
    lines = [np.asarray(each.get_ydata())[:1] for each in axes.lines[len(runs) :]]
    later = np.concatenate([*bands, *lines])
    if _dwarfs(np.array([each[0] for each in shown]), later := later[np.isfinite(later)]):
        axes.set_ylim(later.min() - np.ptp(later) / 4, later.max() + np.ptp(later) / 4)
        shown = [later]
    if is_wide(np.concatenate(shown)):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(LogFormatter())
        axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
    spread = f"median and range of {len(firsts)} seeds" if len(firsts) > 1 else "± 1 s.e."
    axes.set_ylabel(f"{reward or 'cost'} of the greedy policy\n({spread})")
    axes.set_title("Validation during learning, on the same random numbers")
    if len(firsts[0].checks["cost"]) == 1:  # the run ended before its second check
        axes.set_xlim(right=max(firsts[0].history["transitions"][-1], 1))
    transitions_axis(axes, log and len(firsts[0].checks["cost"]) > 1)
    axes.legend()
    return figure


def _optimum(model: ModelBase | None, given: Any) -> tuple[float | None, Policy | None]:
    if given is True and model is not None:
        with suppress(InputError, RunError):
            given = solve(model, tolerance=1e-5, progress=False, **_QUICK_SOLVE)
    if isinstance(given, Solution):
        return given.cost if given.discount in (None, 1) else None, given.policy
    return None if given is None or isinstance(given, bool) else parsed(
        "optimum", Real, given
    ), None


def draw_run(
    named: Mapping[str, Curves],
    model: ModelBase | None,
    policies: Mapping[str, Policy | None],
    report: dict[str, Any],
    folder: Path,
    *,
    over: str | Sequence[str] | None,
    file_format: str,
    optimum: Any,
) -> list[Path]:
    """Without a model, there is no figure of the policy."""
    file_format, (cost, optimal) = known_format(file_format), _optimum(model, optimum)
    figures = {"weights": weights_figure(named)}
    seeds = {name: [curves] for name, curves in named.items()}
    if next(iter(named.values())).checks:
        figures["learning"] = learning_figure(seeds, cost)
    if next(iter(named.values())).convergence:
        figures["convergence"] = convergence_figure(seeds)
    names = [over] if isinstance(over, str) else over or ()
    timelines = {
        name: timeline
        for name, policy in policies.items()
        if model and policy and (timeline := model.timeline(policy, names))
    }
    if timelines:
        figures["policy"] = timeline_figure(timelines)
    elif model is not None and model.layout.max_candidates > 1:
        given = {**policies, "optimum": optimal and adopt(model, optimal)}
        parts = {report["policy"]: report["parts"], "baseline": report["baseline_parts"]}
        drawn = {name: policy for name, policy in given.items() if policy}
        figures["policy"] = policy_figure(model, drawn, {k: v for k, v in parts.items() if v}, over)
    return [save(figure, folder, name, file_format) for name, figure in figures.items()]
