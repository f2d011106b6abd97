"""What should settle during learning, on logarithmic axes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fastndp.figures.canvas import draw_spread, literal, log_ticks, new_figure, transitions_axis
from fastndp.figures.curves import Curves

_TITLES = {
    "weights_moved": "weights moved",
    "values_moved": "values moved",
    "decisions_changed": "decisions changed",
    "fixed_point_distance": "distance from the fixed point",
}
_LINES = 30  # of values


def draw_measure(axes: Any, runs: Mapping[str, Sequence[Curves]], measure: str) -> None:
    shown = []
    for name, seeds in runs.items():
        times, values = (
            [each.convergence[key] for each in seeds] for key in ("transitions", measure)
        )
        draw_spread(axes, times, values, label=literal(name))
        shown += values
    every = np.concatenate(shown)
    if measure == "decisions_changed" or not (np.isfinite(every) & (every > 0)).any():
        axes.set_ylim(bottom=0)
    else:
        axes.set_yscale("log", nonpositive="mask")
        log_ticks(axes.yaxis)
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    axes.set_title(_TITLES[measure], fontsize="medium")
    axes.grid(alpha=0.3)
    transitions_axis(axes, log=True)


def _draw_values(axes: Any, run: Curves) -> None:
    """Early values can swing far wider, so they may leave the frame."""
    times, values = run.convergence["transitions"], run.convergence["values"]
    values = (values - values.mean(axis=1, keepdims=True))[:, :_LINES]
    axes.plot(times, values, linewidth=0.8)
    if reach := np.nan_to_num(np.abs(values[len(values) // 2 :]), posinf=0).max():
        axes.set_ylim(-1.3 * reach, 1.3 * reach)
    axes.set_title("values of fixed states, less their mean", fontsize="medium")
    transitions_axis(axes, log=True)


def convergence_figure(runs: Mapping[str, Sequence[Curves]]) -> Figure:
    """Each method has a run for each seed. A single run also shows its values themselves."""
    first, *others = (each for seeds in runs.values() for each in seeds)
    measures = [name for name in _TITLES if not np.isnan(first.convergence[name]).all()]
    count = len(measures) + (not others and "values_moved" in measures)
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    figure = new_figure(max(4.2 * columns, 7), 0.9 + 2.9 * rows)
    panels = [figure.add_subplot(rows, columns, 1 + at) for at in range(count)]
    for axes, measure in zip(panels, measures, strict=False):
        draw_measure(axes, runs, measure)
    if count > len(measures):
        _draw_values(panels[-1], first)
    seeds = len(next(iter(runs.values())))
    spread = f"; median and range of {seeds} seeds" * (seeds > 1)
    figure.suptitle(f"Changes over the last tenth of the transitions so far{spread}")
    if len(runs) > 1:
        handles = panels[0].get_legend_handles_labels()
        figure.legend(*handles, loc="outside lower center", ncols=len(runs))
    return figure
