"""Measure a policy, or compare two, on fresh random numbers."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from fastndp.core.adoption import AnyPolicy, adopt
from fastndp.core.backtest import Backtest
from fastndp.core.estimate import PATHS_A_SKEW, Estimate, opposite, paired_ratio, skewness
from fastndp.core.model import ModelBase, require_model
from fastndp.core.policy import Policy
from fastndp.core.sampling import BLOCKS, LONG_EPISODE, Sample, Sampler, Window
from fastndp.core.simulation import stream_key
from fastndp.core.splitting import Splitter
from fastndp.core.timescale import (
    LONGEST_EPISODE,
    LONGEST_MEMORY,
    costs_forget,
    timescale_of,
    window_of,
)
from fastndp.errors import InputError, NoMeanError
from fastndp.support import limits
from fastndp.support.progress import logger, working
from fastndp.support.schema import Count, Fraction, PositiveCount, Schema, Seed, key, named_errors
from fastndp_kernels.lowlevel.arrays import Floats

PathCount = Annotated[Count, Field(ge=2, le=limits.PATHS)]
Discount = Annotated[Fraction, Field(gt=0)]

_PATHS, _EPISODES, _STEPS = 100, 2000, 10_000
_MOST_EXTRA_STEPS = 4e8  # to finish long episodes, or to tame a heavy tail
_MOST_EXTRA_PATHS = 64  # times the usual number
_SPLIT_STEPS = 1_000_000
_NEGLIGIBLE = 1e-9  # a discounted step's weight


@dataclass(frozen=True)
class Evaluation(Estimate):
    """The cost of a step or of an episode; for a model of rewards, the reward.

    Attributes
    ----------
    mean, se : float
        The mean over paths, and its standard error. It unpacks as `mean, se`.
    bound : None, "lower" or "upper"
        What `mean` is of the true mean, if episodes were cut off.
    samples, costs : array
        Each path's figure; and the same, negated if those are rewards.
    parts : dict
        The named parts of the figure, and measures such as the fill rate.
    details : dict
        Whatever more the model reports, such as a network's `sites`. After splitting, an
        episode's mean `length` and `length_se`.
    unfinished, steps : int
        The episodes that were cut off, and the steps that were counted in all.
    window : Window
        Each path's `warmup` and `steps`; for episodes, the most steps.
    """

    costs: Floats = field(repr=False)
    cost_bound: str | None = field(repr=False)
    parts: dict[str, float]
    details: dict[str, Any] = field(repr=False)
    unfinished: int
    steps: int
    window: Window = field(repr=False)

    @property
    def by_splitting(self) -> bool:
        """If so, a sample is one path's part in the estimate, and not an episode's figure."""
        return "length" in self.details


def _bound_of_difference(first: str | None, second: str | None) -> str | None:
    bounds = {first, opposite(second)} - {None}
    return "neither" if len(bounds) > 1 else next(iter(bounds), None)


@dataclass(frozen=True)
class Comparison:
    """Two policies' evaluations, `first` and `second`, on the same random numbers."""

    first: Evaluation
    second: Evaluation

    @property
    def difference(self) -> Estimate:
        """First minus second, path by path."""
        bound = _bound_of_difference(self.first.bound, self.second.bound)
        return Estimate(self.first.samples - self.second.samples, bound=bound)

    @property
    def saving(self) -> Estimate | None:
        """The fraction of the second's cost that the first saves.

        None if that cost is 0, or if cut-off episodes could make the saving look larger.
        """
        first, second = self.first, self.second
        base, bound = second.costs.mean(), _bound_of_difference(second.cost_bound, first.cost_bound)
        if base == 0 or bound not in (None, "lower"):
            return None
        ratio, residuals = paired_ratio(first.costs, second.costs)
        return Estimate(math.copysign(1, base) * (1 - ratio - residuals), bound=bound)


class Budget(Schema):
    paths: PathCount | None = key(
        None, "independent paths, or episodes; default: 100 or 2,000, and more if short or skewed"
    )
    steps: PositiveCount | None = key(
        None, "of a path after its warm-up, or an episode's most; default: as the system needs"
    )
    splitting: bool | None = key(
        None, "estimate episodes by splitting; default: if they are long, and no steps are given"
    )


class Request(Budget):
    seed: Seed = 0
    discount: Discount | None = None


def _unsettled(policy: Policy) -> NoMeanError:
    return NoMeanError(
        f"the system does not settle under the {policy.name} policy: its cost still drifts after "
        "over a million steps, so no long-run average can be given. Bound the state, "
        "or evaluate with a discount. If it is only very slow, use exact_cost, or a longer warmup"
    )


def _settled(sampler: Sampler, key: int, paths: int, steps: int | None) -> tuple[Sample, Window]:
    """The evaluation sees more than the probe did, so it is put to the same test."""
    model, timescale = sampler.model, timescale_of(sampler.model, sampler.policy)
    while timescale is not None and timescale <= max(LONGEST_MEMORY, model.warmup):
        memories = 0 if steps else BLOCKS * min(_PATHS / paths, 1)
        window = window_of(model, steps or _STEPS, timescale, memories)
        if timescale:
            window = replace(window, stagger=max(window.stagger, window.steps // 2))
        block = window.steps // BLOCKS
        watch = block >= max(timescale, model.warmup // 2, 32)
        sample = sampler(key, paths, window, watch=int(watch), label="evaluating")
        if not watch or costs_forget(sample.blocks):
            return sample, window
        timescale = 2 * block
    raise _unsettled(sampler.policy)


def never_finishes(policy: Policy) -> NoMeanError:
    return NoMeanError(
        f"the {policy.name} policy never finishes: none of its episodes was seen to end"
    )


def _finished(sampler: Sampler, key: int, paths: int, steps: int | None) -> tuple[Sample, Window]:
    limit = steps
    if limit is None:
        timescale = timescale_of(sampler.model, sampler.policy)
        if timescale is None:
            raise never_finishes(sampler.policy)
        limit = min(max(timescale, _STEPS), max(int(_MOST_EXTRA_STEPS / paths), _STEPS))
        if sampler.model.danger() and not sampler.lasts_long:
            limit = max(limit, 10 * LONG_EPISODE)  # so that none need be played again
    while True:
        sample = sampler(key, paths, Window(limit), label="evaluating")
        longer = 8 * limit * int(sample.unfinished.sum())
        if steps or not 0 < longer <= _MOST_EXTRA_STEPS or limit > LONGEST_EPISODE:
            return sample, Window(limit)
        limit *= 8


def _discounted(sampler: Sampler, key: int, paths: int, request: Request) -> tuple[Sample, Window]:
    discount = request.discount or 1.0
    horizon = math.ceil(math.log(_NEGLIGIBLE) / math.log(discount))
    window = Window(min(request.steps or horizon, horizon), discount=discount)
    sample = sampler(key, paths, window, label="evaluating")
    cut_off = window.steps < horizon and (sample.unfinished.any() or not sampler.model.episodic)
    return replace(sample, bound=sampler.bound() if cut_off else None), window


def _sample(sampler: Sampler, key: int, paths: int, request: Request) -> tuple[Sample, Window]:
    if request.discount not in (None, 1):
        return _discounted(sampler, key, paths, request)
    return (_finished if sampler.model.episodic else _settled)(sampler, key, paths, request.steps)


def _split(model: ModelBase, policy: Policy, request: Request, paths: int) -> Evaluation:
    if request.discount not in (None, 1):
        raise InputError("splitting: it finds an episode's total, so leave out the discount")
    splitter, steps = Splitter(model, policy), request.steps or _SPLIT_STEPS
    ladder = splitter.ladder(stream_key(request.seed, "ladder"), steps)
    sample, length = splitter.estimate(ladder, stream_key(request.seed, "splitting"), paths, steps)
    found = _evaluation(model, policy, sample, Window(steps))
    return replace(found, details={"length": length.mean, "length_se": length.se})


def measure(
    model: ModelBase, policy: Policy, request: Request, paths: int | None = None
) -> Evaluation:
    """Sizes that neither `paths` nor the request fixes are set from how the system behaves."""
    if replay := model.replay("test"):
        if request.discount:
            raise InputError("discount: leave it out, since a backtest gives the average cost")
        backtest = Backtest(model, policy, replay)
        sample = backtest(0, replay.paths, backtest.window, label="backtesting")
        return _evaluation(model, policy, sample, backtest.window)
    if request.discount == 1 and not model.episodic:
        raise InputError("discount: must be below 1 without episodes; leave it out for the average")
    sampler, fixed = Sampler(model, policy, model.mean_dynamics()), paths or request.paths
    if request.splitting:
        return _split(model, policy, request, fixed or _PATHS)
    is_open = request.splitting is None and not request.steps and request.discount in (None, 1)
    if is_open and model.danger() and sampler.lasts_long:
        with suppress(NoMeanError):  # whole episodes still give a bound
            return _split(model, policy, request, min(fixed or _PATHS, _PATHS))
    key = stream_key(request.seed, "evaluation")
    usual = _EPISODES if model.episodic or request.discount else _PATHS
    sample, window = _sample(sampler, key, fixed or usual, request)
    # One more look, not several: stopping as soon as no rare cost shows would leave those out.
    wanted = 4 * PATHS_A_SKEW * skewness(sample.costs[0]) ** 2 / usual
    if model.episodic:  # short episodes get as many steps as paths without an end do
        wanted = max(wanted, _PATHS * _STEPS / (2 * int(sample.lengths.sum())))
    if not (fixed or sample.bound) and wanted > 2:
        affordable = _MOST_EXTRA_STEPS / (int(sample.lengths.sum()) + usual * window.warmup)
        if (times := int(min(2 * wanted, _MOST_EXTRA_PATHS, affordable))) > 1:
            sample, window = _sample(sampler, key, times * usual, request)
    return _evaluation(model, policy, sample, window)


def _evaluation(model: ModelBase, policy: Policy, sample: Sample, window: Window) -> Evaluation:
    costs, unfinished = sample.costs[0], int(sample.unfinished.sum()) if sample.bound else 0
    if sample.bound == "neither":
        raise NoMeanError(
            f"paths of the {policy.name} policy were cut off after {window.steps:,} steps, and "
            "what they would still have cost has no known sign, so not even a bound can be given: "
            "raise steps"
        )
    return Evaluation(
        samples=0.0 - costs if model.reward_name else costs,
        bound=opposite(sample.bound) if model.reward_name else sample.bound,
        costs=costs,
        cost_bound=sample.bound,
        parts=model.parts(sample.tallies[0].mean(axis=0)),
        details=model.details(sample.tallies[0]),
        unfinished=unfinished,
        steps=int(sample.lengths.sum()),
        window=window,
    )


def _batched(found: Evaluation, count: int) -> Evaluation:
    """The same mean from so many samples."""

    def batch(values: Floats) -> Floats:
        deviations = np.array_split(values - values.mean(), count)
        return values.mean() + np.array([each.sum() for each in deviations]) * count / len(values)

    return replace(found, samples=batch(found.samples), costs=batch(found.costs))


def paired(
    model: ModelBase, first: Policy, second: Policy, request: Request, one: Evaluation | None = None
) -> Comparison:
    """If either needs more paths, both get them. `one` is the first's evaluation, if it is made."""
    one, other = one or measure(model, first, request), measure(model, second, request)
    if one.by_splitting or other.by_splitting:
        count = min(len(one.costs), len(other.costs))
        return Comparison(_batched(one, count), _batched(other, count))
    if len(one.costs) < len(other.costs):
        one = measure(model, first, request, len(other.costs))
    if len(other.costs) < len(one.costs):
        other = measure(model, second, request, len(one.costs))
    return Comparison(one, other)


def _request(model: ModelBase, **options: Any) -> Request:
    require_model(model)
    given = {name: value for name, value in options.items() if value is not None}
    with named_errors():
        return Request(**{**model.defaults().get("evaluation", {}), **given})


def _noted(result: Evaluation, policy: Policy) -> Evaluation:
    if result.bound:
        logger.warning(
            "Paths of the %s policy were cut off after %s steps, so its mean is only %s bound.",
            *(policy.name, f"{result.window.steps:,}"),
            "a lower" if result.bound == "lower" else "an upper",
        )
    return result


def evaluate(
    model: ModelBase,
    policy: AnyPolicy,
    *,
    seed: int = 0,
    paths: int | None = None,
    steps: int | None = None,
    discount: float | None = None,
    splitting: bool | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Evaluation:
    """Simulate a policy on random numbers that no training uses, whatever its seed.

    Parameters
    ----------
    model : model
        A built-in model or your own.
    policy : Policy or callable
        A function from a state to an action, or one of fastndp's, made for any parameters.
    seed : int
        Policies that are evaluated with one seed meet the same random numbers.
    paths : int, optional
        By default 100 paths or 2,000 episodes, and more if those are short or have a heavy tail.
    steps : int, optional
        Of a path after its warm-up, or the most of an episode. By default, as the system needs.
        A model with a history ignores these two and the seed, and replays its whole test period.
    discount : float, optional
        Gives the discounted cost from the start, in place of the average or the total.
    splitting : bool, optional
        Whether to estimate an episode's mean without playing it out, which needs a model with a
        `danger`. By default it is done if episodes last some 100,000 steps or more, and `steps` is
        not given. There are then 100 paths of a million steps, those of their copies included.
    threads : int, optional
        By default one a core. Results do not depend on it.
    progress : bool, optional
        False for no progress reports.

    Returns
    -------
    Evaluation
        It unpacks as `mean, se`, and has `interval()`, `parts` and `bound`.

    Raises
    ------
    RunError
        If the system does not settle, no episode ends, or the policy takes an infeasible action.

    Examples
    --------
    >>> model = fastndp.LostSales(lead_time=2)
    >>> mean, se = fastndp.evaluate(model, lambda state: max(19 - state.sum(), 0))
    >>> round(mean, 1)
    6.3
    """
    request = _request(
        model, seed=seed, paths=paths, steps=steps, discount=discount, splitting=splitting
    )
    with working(progress, threads):
        adopted = adopt(model, policy)
        return _noted(measure(model, adopted, request), adopted)


def compare(
    model: ModelBase,
    first: AnyPolicy,
    second: AnyPolicy,
    *,
    threads: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Comparison:
    """Evaluate two policies on paired random numbers.

    Parameters
    ----------
    model, first, second, threads, progress
        A model and two policies, as for `evaluate`.
    **options
        `seed`, `paths`, `steps`, `discount` and `splitting`, as for `evaluate`.

    Returns
    -------
    Comparison
        With each one's evaluation, and their `difference` and `saving`, which have paired errors.

    Examples
    --------
    >>> model = fastndp.LostSales(lead_time=2)
    >>> pair = fastndp.compare(model, fastndp.baseline(model), lambda state: 4)
    >>> pair.difference.interval()[1] < 0
    True
    """
    request = _request(model, **options)
    with working(progress, threads):
        policies = adopt(model, first), adopt(model, second)
        both = paired(model, *policies, request)
    return Comparison(_noted(both.first, policies[0]), _noted(both.second, policies[1]))
