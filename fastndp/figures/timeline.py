"""One path through time, under each policy."""

from collections.abc import Mapping

from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from fastndp.core.model import Timeline
from fastndp.figures.canvas import literal, new_figure


def timeline_figure(timelines: Mapping[str, Timeline]) -> Figure:
    """A column for each policy."""
    first = next(iter(timelines.values()))
    figure = new_figure(1 + 5.5 * len(timelines), 1 + 1.9 * len(first.panels))
    grid = figure.subplots(
        len(first.panels), len(timelines), sharex=True, sharey="row", squeeze=False
    )
    for column, (name, timeline) in zip(grid.T, timelines.items(), strict=True):
        for axes, (title, lines) in zip(column, timeline.panels.items(), strict=True):
            for label, values in lines.items():
                axes.plot(timeline.times, values, linewidth=1, label=literal(label))
            axes.margins(x=0)  # or a tick beyond the last date could name the year
            axes.set_title(literal(f"{title}: {name}", 60), fontsize="medium")
        if timeline.times.dtype.kind == "M":
            column[-1].xaxis.set_major_locator(ticks := AutoDateLocator(maxticks=8))
            column[-1].xaxis.set_major_formatter(ConciseDateFormatter(ticks))
        else:
            column[-1].set_xlabel("period")
    figure.supylabel("units", fontsize="medium")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure
