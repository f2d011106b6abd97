"""How cost grows with features, stores, controls and transitions."""

from pathlib import Path
from typing import Any

import numpy as np

from bench.timing import Row, loop_row, prepared, row, seconds
from fastndp.training.linear import LinearLearning

_PILOT = {"transitions": 5000, "fit": "lstd"}
_USUAL = {"features": 64, "stores": 10, "controls": 110, "transitions": 150_000}
_POWER = {"features": 2, "stores": 1, "controls": 1, "transitions": 1}
_GRIDS = {10: (5, 2), 110: (11, 10), 330: (22, 15), 1100: (44, 25)}
_NOISE_ALLOWANCE = 0.9


def _point(axis: str, size: int, series: str, target: str, duration: float, **keys: Any) -> Row:
    timed = loop_row(f"{size:,} {axis}, {series}", target, duration, pilot=_PILOT, **keys)
    return {**timed, "axis": axis, "size": size, "series": series}


def _stores(count: int) -> dict[str, int]:
    return {"stores": count, "production_capacity": 10 * count, "warehouse_capacity": 100 * count}


def _grid(controls: int) -> dict[str, Any]:
    warehouse, store = _GRIDS[controls]
    return {
        "warehouse_levels": np.linspace(200, 300, warehouse).round(),
        "store_levels": np.linspace(0, 45, store).round() if store > 2 else [15, 30],
    }


def _learning(transitions: int) -> Row:
    """The whole learning stage, with its history."""
    job = prepared("paper", transitions=transitions, validation={"every": 0})
    place = {"axis": "transitions", "size": transitions, "series": "lspe"}
    return {
        "work": f"{transitions:,} transitions",
        "ours": seconds(LinearLearning(job).run),
        **place,
    }


def _growth(rows: list[Row]) -> list[Row]:
    """At ten times the usual size, against the usual time scaled by the work."""
    points = {(each["axis"], each["series"], each["size"]): each for each in rows if "ours" in each}
    checks = []
    for (axis, series, size), usual in points.items():
        large = points.get((axis, series, 10 * size))
        if size != _USUAL[axis] or large is None:
            continue
        work = (
            large["candidates"] / usual["candidates"] if axis == "controls" else 10 ** _POWER[axis]
        )
        peer, allowed = f"{work:.3g} × the usual time", work * usual["ours"]
        name = f"growth in {axis}, {series}"
        checks.append(row(name, large["ours"], peer, allowed, _NOISE_ALLOWANCE))
    return checks


def run(quick: bool) -> list[Row]:
    duration = 0.05 if quick else 0.15
    rows = [
        _point("features", size, kind, "paper", duration,
               learner=kind, features={"gaussians": size - 1})
        for kind in ("lspe", "block-lspe", "td")
        for size in ((64, 640) if quick else (16, 32, 64, 128, 256, 640, 1024))
    ]  # fmt: skip
    rows += [
        _point("stores", size, kind, "retailer", duration, features=kind, model=_stores(size))
        for kind in ("marginal", "rbf")
        for size in ((10, 100) if quick else (1, 3, 10, 30, 100))
    ]
    rows += [
        _point("controls", size, kind, "paper", duration, learner=kind, model=_grid(size))
        for kind in ("lspe", "td")
        for size in ((110, 1100) if quick else _GRIDS)
    ]
    rows += [_learning(_USUAL["transitions"] * factor) for factor in (1, 3, 10)]
    return rows + _growth(rows)


def draw(rows: list[Row], path: Path) -> None:
    from fastndp.figures.canvas import new_figure, save

    figure = new_figure(10, 7.5)
    for axes, (axis, power) in zip(figure.subplots(2, 2).flat, _POWER.items(), strict=True):
        points = [each for each in rows if each.get("axis") == axis and "ours" in each]
        scale = 1 if axis == "transitions" else 1e6
        for series in dict.fromkeys(each["series"] for each in points):
            own = [each for each in points if each["series"] == series]
            sizes, times = np.array([(each["size"], scale * each["ours"]) for each in own]).T
            axes.loglog(sizes, times, "o-", label=series)
        usual = next(each for each in points if each["size"] == _USUAL[axis])
        reach = np.array([1, 10])
        guide = (usual["size"] * reach, scale * usual["ours"] * reach**power)
        axes.plot(*guide, "k:", label="quadratic" if power == 2 else "linear")
        axes.set(xlabel=axis, ylabel="seconds" if scale == 1 else "µs a transition")
        ticks = sorted({each["size"] for each in points})
        axes.set_xticks(ticks, [f"{size:,}" for size in ticks])
        axes.set_xticks([], minor=True)
        axes.legend()
    save(figure, path.parent, path.stem)
