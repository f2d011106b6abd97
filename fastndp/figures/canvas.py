"""Figures are drawn without pyplot, so they need no display and leave its state alone."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator

from fastndp.errors import InputError
from fastndp.support.files import FIGURE_FORMATS, FIGURE_MARK, make_folder, replacing
from fastndp.support.schema import spelled, unknown


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def literal(text: str, width: int = 200) -> str:
    """Users' text, wrapped, and safe from Matplotlib's reading of dollar signs as mathematics."""
    return textwrap.fill(text, width, max_lines=3, placeholder=" …").replace("$", r"\$")


def is_wide(values: Any) -> bool:
    """Whether only a logarithmic axis would show them: one collapse must not flatten the rest."""
    finite = np.extract(np.isfinite(values), values)
    return bool(len(finite) and finite.min() > 0 and finite.max() > 5 * finite.min())


def log_ticks(axis: Any) -> None:
    """Enough labels to read values by, however few powers of ten the data span."""
    decades = abs(np.diff(np.log10(axis.get_view_interval()))[0])
    axis.set_major_locator(LogLocator(subs=(1,) if decades > 2.5 else (1, 2, 5)))
    axis.set_minor_formatter("")


def transitions_axis(axes: Any, log: bool = False) -> None:
    """After the data are drawn."""
    if log and axes.dataLim.x1 > 0:
        axes.set_xscale("log", nonpositive="mask")
        log_ticks(axes.xaxis)
    axes.set_xlabel("transitions")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def draw_spread(
    axes: Any, times: Sequence[Any], values: Sequence[Any], error: Any = 0, **style: Any
) -> tuple[np.ndarray, ...]:
    """Seeds' median in their range, at the times they share; or one seed within its error."""
    shared = np.array(sorted(set(times[0]).intersection(*times)))
    rows = np.array([each[np.isin(at, shared)] for at, each in zip(times, values, strict=True)])
    middle, margin = np.median(rows, axis=0), error if len(rows) == 1 else 0
    low, high = rows.min(axis=0) - margin, rows.max(axis=0) + margin
    (line,) = axes.plot(shared, middle, **style)
    axes.fill_between(shared, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    return middle, low, high


def known_format(given: str) -> str:
    if (name := spelled(given, FIGURE_FORMATS)) not in FIGURE_FORMATS:
        raise InputError(f"format: {unknown('format', given, FIGURE_FORMATS)}")
    return name


def save(figure: Figure, folder: Path, name: str, file_format: str = "png") -> Path:
    kind = known_format(file_format)
    make_folder(folder)
    path, mark = (
        folder / f"{name}.{kind}",
        {"Software" if kind == "png" else "Creator": FIGURE_MARK},
    )
    with replacing(path) as file:
        figure.savefig(file, format=kind, dpi=120 if kind == "png" else 300, metadata=mark)
    return path
