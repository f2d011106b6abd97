"""From a grid and seeds to checked runs, each named for all that decides its result."""

import hashlib
import itertools
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter

from fastndp.core.model import ModelBase
from fastndp.errors import InputError
from fastndp.runs.execution import plan
from fastndp.settings.merging import merge, nested
from fastndp.support.schema import AsList, PositiveCount, Schema, Seed, named_errors

TABLES, FIGURES = ("runs.csv", "summary.csv"), ("comparison", "learning")
_MOST_RUNS = 100_000
_ARRAYS = (np.ndarray, np.generic, range)


def run_name(description: Mapping[str, Any]) -> str:
    """Runs of other settings, other model code or another release have other names."""
    settings, code = description["settings"], description["code"]
    identity = [
        description["model"],
        code and code["fingerprint"],
        {**settings, "seed": None},
        description["versions"]["fastndp"],
    ]
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
    return f"{digest[:12]}-seed-{settings['seed']}"


def label(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items()) or "all runs"


@dataclass(frozen=True, eq=False)
class Point:
    """One setting of the grid."""

    values: dict[str, Any]  # numbers or text, by dotted key
    model: ModelBase
    description: dict[str, Any]

    def with_seed(self, seed: int) -> dict[str, Any]:
        return {**self.description, "settings": {**self.description["settings"], "seed": seed}}


def _require_few(runs: int) -> None:
    if runs > _MOST_RUNS:
        raise InputError(f"a sweep of {runs:,} runs is too large; the limit is {_MOST_RUNS:,}")


def seed_list(seeds: Any) -> list[int]:
    """A number n stands for 1 to n."""
    with named_errors("seeds"):
        if isinstance(seeds, str) or not isinstance(seeds, Iterable):
            seeds = range(1, TypeAdapter(PositiveCount).validate_python(seeds) + 1)
        _require_few(len(seeds) if isinstance(seeds, range) else 0)
        listed = Annotated[list[Seed], Field(min_length=1), AsList]
        checked: list[int] = TypeAdapter(listed).validate_python(seeds)
    if len(set(checked)) < len(checked):
        raise InputError("seeds: one is listed twice")
    return checked


def _shown(value: Any) -> Any:
    def plain(part: Any) -> Any:
        if isinstance(part, Schema):
            return part.model_dump(mode="json", exclude_none=True)
        return np.asarray(part).tolist() if isinstance(part, _ARRAYS) else str(part)

    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | int | float):
        return value
    return json.dumps(value, default=plain, ensure_ascii=False)


def _axes(grid: Any, seeds: int) -> dict[str, list[Any]]:
    if not isinstance(grid, Mapping) or not all(isinstance(key, str) for key in grid):
        raise InputError('grid: should map keys to lists, as in {"model.stores": [5, 10]}')
    for key, values in grid.items():
        listed = isinstance(values, list | tuple | range) or getattr(values, "ndim", 0) > 0
        if not listed or not len(values):
            raise InputError(f"grid: {key} should have a list of one or more values")
    _require_few(seeds * math.prod(map(len, grid.values())))
    return {
        key: values.tolist() if isinstance(values, np.ndarray) else list(values)
        for key, values in grid.items()
    }


def plan_points(model: ModelBase, settings: dict[str, Any], grid: Any, seeds: int) -> list[Point]:
    """Every combination, checked as `train` would check it. The last key varies fastest."""
    axes = _axes(grid, seeds)
    points: dict[str, Point] = {}
    for combination in itertools.product(*axes.values()):
        # One table first: merged one by one, a change of kind would drop the keys before it.
        changes: dict[str, Any] = {}
        for key, value in zip(axes, combination, strict=True):
            changes = merge(changes, nested(key, value))
        if "seed" in changes:
            raise InputError("grid: give seeds as seeds, not in the grid")
        values = dict(zip(axes, map(_shown, combination), strict=True))
        try:
            run = plan(model, merge(settings, changes))
        except InputError as error:
            raise InputError(f"with {label(values)}: {error}" if axes else str(error)) from None
        point = Point(values, run.model, run.description)
        twin = points.setdefault(run_name(point.description), point)
        if twin is not point:
            raise InputError(
                f"grid: {label(twin.values)} and {label(values)} are the same settings"
            )
    return list(points.values())
