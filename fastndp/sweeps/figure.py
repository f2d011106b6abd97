"""Figures that compare a sweep's settings across seeds."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fastndp.figures.canvas import is_wide, literal, new_figure, save, transitions_axis
from fastndp.sweeps.plan import FIGURES, Point, label

_MOST_ROWS = 60
_MOST_CURVES = 10

_Setting = tuple[Point, list[Any], dict[str, Any]]  # with its runs, and its summary


def _best(measure: str, settings: list[_Setting], most: int) -> tuple[list[_Setting], str]:
    """At most so many, in the grid's order, and a remark if some were left out."""
    if len(settings) <= most:
        return settings, ""
    sign, worst = 1 if measure == "cost" else -1, np.inf
    costs = [sign * row[measure] if row["runs"] else worst for *_, row in settings]
    kept = sorted(np.argsort(costs, kind="stable")[:most])
    return [settings[at] for at in kept], f" (the best {most} of {len(settings)} settings)"


def _name(point: Point) -> str:
    return literal(label(point.values), 48)


def _draw_seeds(axes: Any, settings: list[_Setting], name: str) -> list[float]:
    drawn = []
    for at, (_, runs, row) in enumerate(settings):
        values = [entry.report[name] for entry in runs if entry.report]
        if row[name] is None:
            continue
        drawn += [value for value in values if value is not None]
        axes.plot(
            np.array(values, float),
            np.full(len(values), at - 0.2),
            ".",
            color="grey",
            label="a seed",
        )
        axes.plot(row[name], at, "o", color="C0", label="mean, with its 95% interval")
        if row["runs"] > 1:
            axes.hlines(at, row[f"{name}_low"], row[f"{name}_high"], color="C0")
    axes.grid(axis="x", alpha=0.3)
    return drawn


def comparison_figure(measure: str, settings: list[_Setting]) -> Figure:
    settings, remark = _best(measure, settings, _MOST_ROWS)
    rows = [row for *_, row in settings]
    saves = measure == "cost" and any(row["saving"] is not None for row in rows)
    figure = new_figure(11 if saves else 8, 1.8 + 0.5 * len(settings))
    panels = figure.subplots(1, 1 + saves, sharey=True, squeeze=False)[0]
    if is_wide(_draw_seeds(panels[0], settings, measure)):
        panels[0].set_xscale("log")
    baselines = np.array([row[f"baseline_{measure}"] for row in rows], float)
    if np.isfinite(baselines).any():
        panels[0].plot(baselines, range(len(rows)), "k|", markersize=12, label="baseline")
    panels[0].set_xlabel(measure)
    if saves:
        if min(_draw_seeds(panels[1], settings, "saving")) < -1:
            panels[1].set_xscale("symlog", linthresh=0.2)
        panels[1].axvline(0, color="black", linewidth=1)
        panels[1].set_xlabel("saving against the baseline")
        panels[1].xaxis.set_major_formatter(PercentFormatter(1))
    names = [
        _name(point) + (f" ({row['failed']} failed)" if row["failed"] else "")
        for point, _, row in settings
    ]
    panels[0].set_yticks(range(len(names)), names)
    panels[0].set_ylim(len(names) - 0.4, -0.6)
    handles, labels = panels[0].get_legend_handles_labels()
    distinct = dict(zip(labels, handles, strict=True))
    figure.legend(distinct.values(), distinct.keys(), loc="outside lower center", ncols=3)
    figure.suptitle(f"The returned policies, on fresh random numbers{remark}")
    return figure


def learning_figure(measure: str, settings: list[_Setting]) -> Figure:
    settings, remark = _best(measure, settings, _MOST_CURVES)
    figure = new_figure(8, 4.2 + 0.25 * len(settings))
    axes, sign, drawn = figure.subplots(), 1 if measure == "cost" else -1, []
    for at, (point, runs, _) in enumerate(settings):
        checks = [entry.checks for entry in runs if entry.checks]
        # After a race, each seed has its own length and its own times of checking.
        times = min((each["transitions"] for each in checks), key=lambda each: each[-1])
        costs = sign * np.array([np.interp(times, c["transitions"], c["cost"]) for c in checks])
        low, median, high = costs.min(axis=0), np.median(costs, axis=0), costs.max(axis=0)
        axes.plot(times, median, marker=".", color=f"C{at}", label=_name(point))
        axes.fill_between(times, low, high, color=f"C{at}", alpha=0.15, linewidth=0)
        drawn += [*low, *high]
    if is_wide(drawn):
        axes.set_yscale("log")
    axes.set_ylabel(f"{measure} of the greedy policy")
    transitions_axis(axes)
    axes.set_title(f"Validation: the median and range over seeds{remark}")
    figure.legend(loc="outside lower center")
    return figure


def draw_sweep(
    measure: str, settings: list[_Setting], folder: Path, file_format: str
) -> list[Path]:
    """Nothing is drawn of which no run has anything to show."""
    figures = []
    if any(row["runs"] for *_, row in settings):
        figures.append(comparison_figure(measure, settings))
    if checked := [each for each in settings if any(entry.checks for entry in each[1])]:
        figures.append(learning_figure(measure, checked))
    return [
        save(figure, folder, name, file_format)
        for figure, name in zip(figures, FIGURES, strict=False)
    ]
