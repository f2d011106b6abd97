"""Tune a model's baseline policy on common random numbers."""

import itertools
from typing import Literal

import numpy as np

from fastndp.core.adoption import adopt
from fastndp.core.model import LevelRange, ModelBase, require_model
from fastndp.core.policy import Policy
from fastndp.core.sampling import Sampler, Window
from fastndp.core.selection import Race
from fastndp.core.simulation import stream_key
from fastndp.core.timescale import window_of, working_timescale
from fastndp.errors import InputError
from fastndp.support import limits
from fastndp.support.progress import working
from fastndp.support.schema import (
    Count,
    PositiveCount,
    Real,
    Schema,
    Seed,
    key,
    named_errors,
    parsed,
)
from fastndp_kernels.lowlevel.arrays import Floats

_COARSE_POINTS = 10
_PATH_STEPS, _SLOW_PATHS = 2500, 32
_STEPS_AN_EPISODE, _FEWEST_EPISODES = 50, 20
_LAST_MOVES, _LOOKS, _MOST_STEPS_A_STEP = 4, 16, 600
_LABEL = "tuning the baseline"


class BaselineSettings(Schema):
    search: Literal["pattern", "exhaustive"] = key(
        "pattern", "pattern: a coarse grid, then ever smaller moves; exhaustive: the whole grid"
    )
    steps: PositiveCount = key(
        100_000, "the fewest on which the last contenders are compared; 50 stand for an episode"
    )


class _Ranking:
    """Compares levels on one stream of random numbers, of which longer looks see more."""

    def __init__(self, sampler: Sampler, stream: int, timescale: int) -> None:
        self._sampler, self._stream, self._timescale = sampler, stream, timescale
        self._scores: dict[tuple[int, ...], float] = {}
        self._costs: dict[tuple[int, ...], Floats] = {}  # on each path, if there are no episodes

    def _sizes(self, steps: int) -> tuple[int, Window]:
        model = self._sampler.model
        if model.episodic:
            episodes = max(steps // _STEPS_AN_EPISODE, _FEWEST_EPISODES)
            return episodes, window_of(model, _PATH_STEPS, self._timescale)
        paths = -(-steps // _PATH_STEPS)
        window = window_of(model, steps // paths, self._timescale)
        return min(paths, _SLOW_PATHS) if self._timescale else paths, window

    def ranked(self, points: np.ndarray, steps: int) -> np.ndarray:
        names = [(steps, *point) for point in points.tolist()]
        new = {name: at for at, name in enumerate(names) if name not in self._scores}
        arguments = (self._stream, *self._sizes(steps), points[list(new.values())])
        if new and self._sampler.model.episodic:
            scores = self._sampler.scores(*arguments, label=_LABEL)
            self._scores.update(zip(new, scores, strict=True))
        elif new:
            costs = self._sampler(*arguments, label=_LABEL).costs
            self._scores.update(zip(new, costs.mean(axis=1), strict=True))
            self._costs.update(zip(new, costs, strict=True))
        return points[np.argsort([self._scores[name] for name in names], kind="stable")]

    def surest(self, points: np.ndarray, steps: int) -> np.ndarray:
        """The best, with more paths for as long as that is in doubt. The first wins a tie."""
        paths, window = self._sizes(steps)
        known = [self._costs.get((steps, *point)) for point in points.tolist()]
        a_look = paths * (window.steps + window.warmup)
        budget = min(_LOOKS * len(points) * a_look, _MOST_STEPS_A_STEP * steps)
        race = Race(self._stream, paths, window, budget)
        given = None if any(each is None for each in known) else np.array(known)
        return points[race.winner([(self._sampler, point) for point in points], given)]


def _grid(axes: list[np.ndarray]) -> np.ndarray:
    size = np.prod([float(len(axis)) for axis in axes])
    if size > limits.CANDIDATES:
        raise InputError(f"baseline.search: a grid of {size:,.0f} levels is too large; use pattern")
    return np.array(list(itertools.product(*axes)))


def _exhaustive(ranking: _Ranking, space: LevelRange, steps: int) -> np.ndarray:
    """Every grid point runs. Each round keeps the best fifth, and runs them four times as long."""
    points, length = _grid(list(space.grid) or [np.arange(top + 1) for top in space.high]), 200
    while length < steps:
        points = ranking.ranked(points, length)[: max(len(points) // 5, 12)]
        length *= 4
    return ranking.surest(ranking.ranked(points, steps), steps)


def _neighbours(point: np.ndarray, stride: np.ndarray | int, space: LevelRange) -> np.ndarray:
    """The point first, then those a stride away."""
    size = len(point)
    if size <= 2:
        moves = _grid([np.array([0, -1, 1])] * size)
    else:
        moves = np.vstack([np.zeros(size, int), np.eye(size, dtype=int), -np.eye(size, dtype=int)])
    points = np.clip(point + moves * stride, 0, space.high)
    return points[np.sort(np.unique(points, axis=0, return_index=True)[1])]


def _pattern(ranking: _Ranking, space: LevelRange, steps: int) -> np.ndarray:
    best, stride = space.start, np.ones_like(space.start)
    if len(best) <= 2:
        reach = np.minimum(space.high, 2 * space.start + 2)
        coarse = [np.unique(np.linspace(0, top, _COARSE_POINTS).astype(int)) for top in reach]
        best = ranking.ranked(_grid(coarse), max(steps // 100, 1))[0]
        stride = np.maximum(reach // _COARSE_POINTS, 1)
    for length, first_stride in ((max(steps // 10, 1), stride), (steps, -(-stride // 8))):
        stride = first_stride
        while True:
            leader = ranking.ranked(_neighbours(best, stride, space), length)[0]
            if (leader != best).any():
                best = leader
            elif (stride > 1).any():
                stride = -(-stride // 2)
            else:
                break
    for _ in range(_LAST_MOVES):
        leader, best = best, ranking.surest(_neighbours(best, 1, space), steps)
        if (leader == best).all():
            break
    return best


def tune_levels(model: ModelBase, settings: BaselineSettings, seed: int) -> Floats:
    """Empty if the model has nothing to tune. A slow system is tuned again, on longer paths."""
    if (levels := model.tuned_levels(seed)) is not None:
        return levels
    space = model.level_range()
    policy = None if space is None else model.baseline(space.start)
    if space is None or policy is None:
        return np.zeros(0)
    sampler, timescale = Sampler(model, policy, model.training_dynamics()), 0
    search = _exhaustive if settings.search == "exhaustive" else _pattern
    while True:
        ranking = _Ranking(sampler, stream_key(seed, "baseline"), timescale)
        levels = search(ranking, space, settings.steps).astype(float)
        needed = working_timescale(model, model.baseline(levels) or policy)
        # Paths of the usual length are long enough for a system that is only a little slow.
        if needed <= max(2 * timescale, _PATH_STEPS // (1 if model.episodic else 16)):
            return levels
        timescale = needed


def baseline_at(model: ModelBase, levels: Floats) -> Policy | None:
    """The user's own policy if they gave one, and else the model's rule."""
    own = model.own_baseline
    return model.baseline(levels) if own is None else adopt(model, own)


def has_baseline(model: ModelBase) -> bool:
    return model.own_baseline is not None or model.baseline(model.first_levels()) is not None


class _Request(BaselineSettings):
    seed: Seed = 1


def baseline(
    model: ModelBase, levels: object = None, *, progress: bool | None = None, **settings: object
) -> Policy:
    """The model's baseline policy, at the given levels or else tuned.

    Parameters
    ----------
    model : model
        A built-in model or your own.
    levels : list of int, optional
        Such as a base-stock level.
    progress : bool, optional
    **settings
        `seed`, and `search` and `steps` of the `[baseline]` table.

    Returns
    -------
    Policy
        Its `parameters` are the levels.

    Examples
    --------
    >>> fastndp.baseline(fastndp.LostSales(lead_time=2)).parameters.tolist()
    [19.0]
    """
    require_model(model)
    given = None if levels is None else np.ravel(np.array(levels, object)).tolist()
    with named_errors():
        request = _Request(**{**model.defaults().get("baseline", {}), **settings})
    given = parsed("levels", list[Count if model.level_range() else Real] | None, given)  # type: ignore[misc]
    count = len(model.first_levels()) * (model.own_baseline is None)
    if given is not None and len(given) != count:
        raise InputError(f"levels: this baseline has {count}, not {len(given)}")
    with working(progress):
        tuned = count and not given
        chosen = tune_levels(model, request, request.seed) if tuned else given or []
        policy = baseline_at(model, np.array(chosen, float))
    if policy is None:
        raise InputError(f"model: {model.name} has no baseline policy")
    return policy
