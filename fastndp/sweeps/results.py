"""What a sweep found: a row a run, and a summary over the seeds of each setting."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fastndp.core.estimate import Estimate
from fastndp.errors import InputError
from fastndp.runs.api import load
from fastndp.runs.result import Run
from fastndp.support.files import Folder, InUseError, csv_text, make_folder, path_of, replacing
from fastndp.support.progress import logger
from fastndp.sweeps.plan import TABLES, Point, run_name

Row = dict[str, Any]


@dataclass(eq=False)
class SweepRun:
    """One seed at one point of the grid."""

    point: Point
    seed: int
    report: dict[str, Any] | None = None
    checks: dict[str, np.ndarray] = field(default_factory=dict)
    error: str | None = None
    run: Run | None = None  # kept only if there is no folder to load it from

    @property
    def description(self) -> dict[str, Any]:
        return self.point.with_seed(self.seed)

    @property
    def folder(self) -> str:
        return f"runs/{run_name(self.description)}"

    @property
    def status(self) -> str:
        return "done" if self.report else "failed" if self.error else "waiting"


def _across_seeds(name: str, reports: list[dict[str, Any]]) -> Row:
    values = np.array([each[name] for each in reports if each.get(name) is not None])
    se = low = high = None
    if len(values) > 1:
        estimate = Estimate(values)
        se, (low, high) = estimate.se, estimate.interval()
    mean = float(values.mean()) if len(values) else None
    return {name: mean, f"{name}_se": se, f"{name}_low": low, f"{name}_high": high}


class Sweep:
    """The result of `sweep`. docs/sweeps.md lists the columns.

    Attributes
    ----------
    rows, summary, failed : list of dict
        A row a run, a row a setting, and the rows of the runs that failed.
    report : dict
    """

    def __init__(self, runs: list[SweepRun], out: Path | None) -> None:
        self.runs, self.out = runs, out
        self.reused = 0  # runs that an earlier sweep had finished
        self.measure: str = runs[0].point.description["reward_name"] or "cost"

    def __repr__(self) -> str:
        return f"<sweep of {len(self.runs)} runs, {len(self.failed)} failed>"

    @property
    def by_point(self) -> dict[Point, list[SweepRun]]:
        groups = defaultdict(list)
        for entry in self.runs:
            groups[entry.point].append(entry)
        return groups

    @property
    def rows(self) -> list[Row]:
        """A row a run, in the grid's order. `pandas.DataFrame(sweep.rows)` takes them."""
        figures = dict.fromkeys(
            name
            for entry in self.runs
            for name, value in (entry.report or {}).items()
            if not isinstance(value, dict | list) and not name.endswith(("parts", "levels"))
        )
        rows = []
        for entry in self.runs:
            row = {**entry.point.values, "seed": entry.seed, "status": entry.status}
            for name in (name for name in figures if name != "seed"):
                # `features` in a grid is a kind, and in a report a count.
                row[f"run_{name}" if name in row else name] = (entry.report or {}).get(name)
            rows.append({**row, "error": entry.error, "folder": self.out and entry.folder})
        return rows

    @property
    def failed(self) -> list[Row]:
        return [row for row in self.rows if row["status"] == "failed"]

    @property
    def summary(self) -> list[Row]:
        """A row a setting: means over its finished runs, with 95% intervals by Student's t."""
        rows = []
        for point, runs in self.by_point.items():
            reports = [entry.report for entry in runs if entry.report]
            row = {
                **point.values,
                "runs": len(reports),
                "failed": sum(entry.status == "failed" for entry in runs),
                "fell_back": sum(report["returned"] == "baseline" for report in reports),
                "bounds": sum(
                    bool(report.get("cost_bound") or report.get("baseline_cost_bound"))
                    for report in reports
                ),
            }
            for name in (self.measure, f"baseline_{self.measure}", "saving"):
                row.update(_across_seeds(name, reports))
            rows.append(row)
        return rows

    @property
    def report(self) -> dict[str, Any]:
        """What `fastndp sweep --json` prints."""
        return {
            "measure": self.measure,
            "keys": list(self.runs[0].point.values),
            "summary": self.summary,
            "runs": self.rows,
            "failed": len(self.failed),
            "reused": self.reused,
            "out": self.out and str(self.out),
        }

    def run(self, row: int) -> Run:
        """The run behind one of `rows`."""
        entry = self.runs[row]
        if not entry.report:
            raise InputError(f"row {row} has no finished run: {entry.error}")
        return entry.run or load(Path(str(self.out), entry.folder), entry.point.model)

    def write_tables(self, folder: Folder, last: bool = True) -> None:
        """A table that is open elsewhere is skipped; the `last` time, it is written beside it."""
        path = path_of("folder", folder)
        make_folder(path)
        for name, rows in zip(TABLES, (self.rows, self.summary), strict=True):
            text = csv_text([rows[0], *map(dict.values, rows)])
            try:
                with replacing(path / name) as file:
                    file.write(text)
                (path / f"latest-{name}").unlink(missing_ok=True)
            except (InUseError, PermissionError):
                if last:
                    with replacing(path / f"latest-{name}") as file:
                        file.write(text)
                    logger.warning("%s is open elsewhere: see latest-%s.", path / name, name)

    def plot(self, folder: Folder, *, format: str = "png") -> list[Path]:
        """Draw the figures that compare the settings into a folder, as "png", "pdf" or "svg"."""
        from fastndp.sweeps.figure import draw_sweep

        groups = zip(self.by_point.items(), self.summary, strict=True)
        settings = [(point, runs, row) for (point, runs), row in groups]
        return draw_sweep(self.measure, settings, path_of("folder", folder), format)
