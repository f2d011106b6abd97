"""What a sweep found: a row a run, and a summary over the seeds of each setting."""

import csv
import io
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fastndp.core.evaluation import Estimate
from fastndp.errors import InputError
from fastndp.runs.api import Folder, Run, load
from fastndp.runs.folder import replacing
from fastndp.sweeps.plan import Point, run_name

Row = dict[str, Any]
TABLES = ("runs.csv", "summary.csv")
FIGURES = ("comparison.png", "learning.png")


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


def _cell(value: Any) -> Any:
    """An apostrophe stops a spreadsheet from reading text as a formula, a number or a date."""
    if isinstance(value, str) and value and not (value[0].isalpha() or value[0] in "[{"):
        return "'" + value
    return value


def _write_csv(path: Path, rows: list[Row]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, line) for line in (rows[0], *map(dict.values, rows)))
    with replacing(path) as file:
        file.write(text.getvalue().encode(errors="backslashreplace"))


def _across_seeds(name: str, reports: list[dict[str, Any]]) -> Row:
    values = np.array([each[name] for each in reports if each.get(name) is not None])
    se = low = high = None
    if len(values) > 1:
        estimate = Estimate(values)
        se, (low, high) = estimate.se, estimate.interval()
    mean = float(values.mean()) if len(values) else None
    return {name: mean, f"{name}_se": se, f"{name}_low": low, f"{name}_high": high}


class Sweep:
    """The result of `fastndp.sweep`. docs/sweeps.md lists the columns."""

    def __init__(self, trials: list[SweepRun], out: Path | None) -> None:
        self.trials, self.out = trials, out
        self.reused = 0  # runs that an earlier sweep had finished
        self.measure: str = trials[0].point.description["reward_name"] or "cost"

    def __repr__(self) -> str:
        return f"<sweep of {len(self.trials)} runs, {len(self.failed)} failed>"

    @property
    def by_point(self) -> dict[Point, list[SweepRun]]:
        groups = defaultdict(list)
        for trial in self.trials:
            groups[trial.point].append(trial)
        return groups

    @property
    def rows(self) -> list[Row]:
        """A row a run, in the grid's order. `pandas.DataFrame(sweep.rows)` takes them."""
        figures = dict.fromkeys(
            name
            for trial in self.trials
            for name, value in (trial.report or {}).items()
            if not isinstance(value, dict | list) and not name.endswith(("parts", "levels"))
        )
        rows = []
        for trial in self.trials:
            row = {**trial.point.values, "seed": trial.seed, "status": trial.status}
            for name in (name for name in figures if name != "seed"):
                # `features` in a grid is a kind, and in a report a count.
                row[f"run_{name}" if name in row else name] = (trial.report or {}).get(name)
            rows.append({**row, "error": trial.error, "folder": self.out and trial.folder})
        return rows

    @property
    def failed(self) -> list[Row]:
        return [row for row in self.rows if row["status"] == "failed"]

    @property
    def summary(self) -> list[Row]:
        """A row a setting: means over its finished runs, with 95% intervals by Student's t."""
        rows = []
        for point, trials in self.by_point.items():
            reports = [trial.report for trial in trials if trial.report]
            row = {
                **point.values,
                "runs": len(reports),
                "failed": sum(trial.status == "failed" for trial in trials),
                "fell_back": sum(report["returned"] == "baseline" for report in reports),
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
            "keys": list(self.trials[0].point.values),
            "summary": self.summary,
            "runs": self.rows,
            "failed": len(self.failed),
            "reused": self.reused,
            "out": self.out and str(self.out),
        }

    def run(self, row: int) -> Run:
        """The run behind one of `rows`."""
        trial = self.trials[row]
        if not trial.report:
            raise InputError(f"row {row} has no finished run: {trial.error}")
        return trial.run or load(Path(str(self.out), trial.folder), trial.point.model)

    def write_tables(self, folder: Folder) -> None:
        path = Path(folder).expanduser()
        path.mkdir(parents=True, exist_ok=True)
        for name, rows in zip(TABLES, (self.rows, self.summary), strict=True):
            _write_csv(path / name, rows)

    def plot(self, folder: Folder) -> list[Path]:
        """Draw the figures that compare the settings into a folder."""
        from fastndp.figures.sweep import draw_sweep

        return draw_sweep(self, Path(folder).expanduser())
