"""The figure of a profile."""

from pathlib import Path
from typing import Any

from matplotlib.ticker import PercentFormatter

from fastndp.figures.canvas import literal, new_figure, save
from fastndp.profiling.text import profile_title


def draw_profile(report: dict[str, Any], folder: Path, file_format: str) -> Path:
    figure, stages = new_figure(9, 3.4), report["stages"]
    times, rates = figure.subplots(1, 2, sharey=True, width_ratios=[2, 1])
    nanoseconds = [1e9 * stage["seconds"] for stage in stages.values()]
    start, colours = 0.0, [f"C{at}" for at in range(len(stages))]
    bars = times.barh(list(stages), nanoseconds, color=colours)
    times.bar_label(bars, [f"{each:,.0f}" for each in nanoseconds], padding=3)
    for each, colour in zip(nanoseconds, colours, strict=True):
        bars = times.barh("all stages", each, left=start, color=colour)
        start += each
    times.bar_label(bars, [f"{start:,.0f}"], padding=3)
    bars = times.barh("unsampled loop", 1e9 * report["loop_seconds"], color="grey")
    times.bar_label(bars, fmt="{:,.0f}", padding=3)
    times.set_xlim(0, 1.15 * max(start, 1e9 * report["loop_seconds"]))
    times.set_xlabel("nanoseconds a transition")
    times.invert_yaxis()

    shares = [stage["share_of_peak"] for stage in stages.values()]
    bars = rates.barh(list(stages), [share or 0 for share in shares], color=colours)
    labels = ["not counted" if share is None else f"{share:.1%}" for share in shares]
    rates.bar_label(bars, labels, padding=3)
    rates.set(xlim=(0, 1), xlabel="arithmetic, as a share of one core's peak")
    rates.xaxis.set_major_formatter(PercentFormatter(1))
    figure.suptitle(literal(profile_title(report)))
    return save(figure, folder, "profile", file_format)
