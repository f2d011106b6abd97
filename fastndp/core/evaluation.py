"""Measure a policy, or compare two, on fresh random numbers."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from scipy.special import stdtrit

from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy
from fastndp.core.simulation import Sampler, stream_key
from fastndp.errors import InputError
from fastndp.support import limits
from fastndp.support.progress import working
from fastndp.support.schema import Count, PositiveCount, Schema, key, named_errors
from fastndp_kernels.lowlevel.arrays import Floats


@dataclass(frozen=True)
class Estimate:
    """A mean over independent paths, with its standard error. It unpacks as `mean, se`."""

    samples: Floats = field(repr=False)
    mean: float = field(init=False)
    se: float = field(init=False)

    def __post_init__(self) -> None:
        se = np.std(self.samples, ddof=1) / math.sqrt(len(self.samples))
        vars(self).update(mean=float(np.mean(self.samples)), se=float(se))

    def __iter__(self) -> Any:
        return iter((self.mean, self.se))

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """Student's t interval."""
        half = float(stdtrit(len(self.samples) - 1, (1 + confidence) / 2)) * self.se
        return self.mean - half, self.mean + half


@dataclass(frozen=True)
class Evaluation(Estimate):
    """The cost a step, or of an episode. For Tetris it is lines cleared, where more is better."""

    costs: Floats = field(repr=False)  # `samples`, negated if those are rewards
    parts: dict[str, float]
    unfinished: int  # episodes cut off by the budget of steps; each counts what it had so far
    steps: int


def paired_ratio(first: Floats, second: Floats) -> tuple[float, Floats]:
    """The ratio of the means, or 1 if the second is 0; and residuals whose standard error is
    the ratio's (the delta method)."""
    base = float(np.mean(second))
    ratio = float(np.mean(first)) / base if base else 1.0
    return ratio, (first - ratio * second) / (base or 1.0)


@dataclass(frozen=True)
class Comparison:
    """Two policies on the same random numbers."""

    first: Evaluation
    second: Evaluation

    @property
    def difference(self) -> Estimate:
        """First minus second, path by path."""
        return Estimate(self.first.samples - self.second.samples)

    @property
    def saving(self) -> Estimate | None:
        """The fraction of the second's cost that the first saves; None if that cost is 0."""
        base = float(np.mean(self.second.costs))
        if base == 0:
            return None
        ratio, residuals = paired_ratio(self.first.costs, self.second.costs)
        return Estimate(math.copysign(1, base) * (1 - ratio - residuals))


class Budget(Schema):
    paths: Annotated[Count, Field(ge=2, le=limits.PATHS)] = key(
        100, "independent paths, or episodes"
    )
    steps: PositiveCount = key(10_000, "steps of a path after its warm-up, or an episode's most")


class _Request(Budget):
    seed: Count = 0
    threads: PositiveCount | None = None


def measure(model: ModelBase, policy: Policy, stream: int, budget: Budget) -> Evaluation:
    sample = Sampler(model, policy)(stream, budget.paths, budget.steps, label="evaluating")
    costs = sample.costs[0]
    return Evaluation(
        samples=0.0 - costs if model.reward_name else costs,
        costs=costs,
        parts=model.parts(sample.tallies[0].mean(axis=0)),
        unfinished=int(np.sum(sample.ended == 0)) if model.episodic else 0,
        steps=int(sample.lengths.sum()),
    )


def require_policy(model: ModelBase, policy: Any) -> None:
    if not isinstance(policy, Policy):
        raise InputError(
            "policy: must come from fastndp (run.policy, solution.policy, baseline() or "
            f"rollout()), not be a {type(policy).__name__}"
        )
    if policy.model is not model and not model.shares_controls_with(policy.model):
        raise InputError("policy: it was made for a model with other states or feasible controls")


def evaluate(
    model: ModelBase,
    policy: Policy,
    *,
    seed: int = 0,
    paths: int | None = None,
    steps: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Evaluation:
    """Simulate `policy` on random numbers that no training uses, whatever its seed."""
    require_policy(model, policy)
    sizes = {name: size for name, size in (("paths", paths), ("steps", steps)) if size is not None}
    with named_errors():
        request = _Request(
            **{**model.defaults().get("evaluation", {}), **sizes}, seed=seed, threads=threads
        )
    with working(progress, request.threads):
        return measure(model, policy, stream_key(request.seed, "evaluation"), request)


def compare(model: ModelBase, first: Policy, second: Policy, **options: Any) -> Comparison:
    """Evaluate two policies on paired random numbers. The options are those of `evaluate`."""
    return Comparison(evaluate(model, first, **options), evaluate(model, second, **options))
