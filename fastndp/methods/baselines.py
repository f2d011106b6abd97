"""Tune a model's baseline policy on common random numbers."""

import itertools
from typing import Literal

import numpy as np

from fastndp.core.model import LevelRange, ModelBase
from fastndp.core.policy import Policy
from fastndp.core.simulation import Sampler, stream_key
from fastndp.errors import InputError
from fastndp.support import limits
from fastndp.support.progress import working
from fastndp.support.schema import Count, PositiveCount, Schema, key, named_errors
from fastndp_kernels.lowlevel.arrays import Floats

_COARSE_POINTS = 10
_PATH_STEPS = 2500


class BaselineSettings(Schema):
    search: Literal["pattern", "exhaustive"] = key(
        "pattern", "pattern: a coarse grid, then ever smaller moves; exhaustive: the whole grid"
    )
    steps: PositiveCount = key(100_000, "steps on which the last contenders are compared")


class _Race:
    """Compares levels on one stream of random numbers, of which longer looks see more."""

    def __init__(self, sampler: Sampler, stream: int) -> None:
        self._sampler, self._stream = sampler, stream
        self._seen: dict[tuple[int, ...], float] = {}

    def ranked(self, points: np.ndarray, steps: int) -> np.ndarray:
        names = [(steps, *point) for point in points.tolist()]
        new = [index for index, name in enumerate(names) if name not in self._seen]
        if new:
            paths = -(-steps // _PATH_STEPS)
            sizes = (self._stream, paths, steps // paths)
            costs = self._sampler(*sizes, points[new], "tuning the baseline").costs
            self._seen.update(zip((names[i] for i in new), costs.mean(axis=1), strict=True))
        return points[np.argsort([self._seen[name] for name in names], kind="stable")]


def _grid(axes: list[np.ndarray]) -> np.ndarray:
    size = np.prod([float(len(axis)) for axis in axes])
    if size > limits.CANDIDATES:
        raise InputError(f"baseline.search: a grid of {size:,.0f} levels is too large; use pattern")
    return np.array(list(itertools.product(*axes)))


def _exhaustive(race: _Race, space: LevelRange, steps: int) -> np.ndarray:
    """Every grid point runs. Each round keeps the best fifth, and runs them four times as long."""
    points, length = _grid(list(space.grid) or [np.arange(top + 1) for top in space.high]), 200
    while length < steps:
        points = race.ranked(points, length)[: max(len(points) // 5, 12)]
        length *= 4
    return race.ranked(points, steps)[0]


def _pattern(race: _Race, space: LevelRange, steps: int) -> np.ndarray:
    size, best, stride = len(space.start), space.start, np.ones_like(space.start)
    if size <= 2:
        moves = _grid([np.array([0, -1, 1])] * size)
        reach = np.minimum(space.high, 2 * space.start + 2)
        coarse = [np.unique(np.linspace(0, top, _COARSE_POINTS).astype(int)) for top in reach]
        best = race.ranked(_grid(coarse), max(steps // 100, 1))[0]
        stride = np.maximum(reach // _COARSE_POINTS, 1)
    else:
        moves = np.vstack([np.zeros(size, int), np.eye(size, dtype=int), -np.eye(size, dtype=int)])
    for length, first_stride in ((max(steps // 10, 1), stride), (steps, -(-stride // 8))):
        stride = first_stride
        while True:
            leader = race.ranked(np.clip(best + moves * stride, 0, space.high), length)[0]
            if (leader != best).any():
                best = leader
            elif (stride > 1).any():
                stride = -(-stride // 2)
            else:
                break
    return best


def tune_levels(model: ModelBase, settings: BaselineSettings, seed: int) -> Floats:
    """Empty if the model has nothing to tune."""
    space = model.level_range()
    policy = None if space is None else model.baseline(space.start)
    if space is None or policy is None:
        return np.zeros(0)
    race = _Race(Sampler(model, policy), stream_key(seed, "baseline"))
    search = _exhaustive if settings.search == "exhaustive" else _pattern
    return search(race, space, settings.steps).astype(float)


class _Request(BaselineSettings):
    seed: Count = 1
    levels: list[Count] | None = None


def baseline(
    model: ModelBase, levels: object = None, *, progress: bool | None = None, **settings: object
) -> Policy:
    """The model's baseline policy, at the given levels or else tuned.

    The settings are `seed`, and the keys of the `[baseline]` table.
    """
    given = None if levels is None else np.ravel(np.array(levels, object)).tolist()
    with named_errors():
        request = _Request(**{**model.defaults().get("baseline", {}), **settings}, levels=given)
    space = model.level_range()
    count = 0 if space is None else len(space.start)
    if request.levels is not None and len(request.levels) != count:
        raise InputError(f"levels: this baseline has {count}, not {len(request.levels)}")
    model.check()
    with working(progress):
        policy = model.baseline(request.levels or tune_levels(model, request, request.seed))
    if policy is None:
        raise InputError(f"model: {model.name} has no baseline policy")
    return policy
