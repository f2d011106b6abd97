"""Rollout of a base policy over a receding horizon."""

from typing import Annotated, Literal

from pydantic import Field

from fastndp.core.adoption import AnyPolicy, adopt
from fastndp.core.model import ModelBase, require_model
from fastndp.core.policy import Policy
from fastndp.core.simulation import new_simulation, stream_key
from fastndp.errors import InputError
from fastndp.support.schema import Count, Fraction, PositiveCount, Schema, Seed, key, named_errors
from fastndp_kernels.engine import rollout as kernels
from fastndp_kernels.engine.interfaces import Features
from fastndp_kernels.lowlevel.structs import Closure

_MOST_STEPS = 10**7  # simulated for one decision, which cannot be interrupted


class RolloutSettings(Schema):
    horizon: Count = key(0, "steps simulated from each candidate; 0 for no rollout")
    samples: PositiveCount = key(32, "paths simulated from each candidate")
    discount: Annotated[Fraction, Field(gt=0)] = key(1.0, "within the horizon")
    base: Literal["baseline", "trained"] = key("baseline", "the policy to improve on")

    def check(self, model: ModelBase) -> None:
        if self.horizon and not model.lists_controls:
            raise InputError(f"rollout: a {model.name} has too many controls to try them all")
        steps = self.horizon * self.samples * model.layout.max_candidates
        if steps > _MOST_STEPS:
            raise InputError(
                f"rollout: horizon × samples × candidates is {steps:,}; "
                f"the limit is {_MOST_STEPS:,}"
            )

    def build(self, model: ModelBase, base: Policy, seed: int) -> Policy:
        self.check(model)
        sim = new_simulation(model, base, stream_key(seed, "rollout"))
        data = kernels.Rollout(
            base=sim, horizon=self.horizon, samples=self.samples, discount=self.discount
        )
        features = Features(score=Closure(kernels.score, data))
        policy = Policy.from_parts(model, "rollout", model.candidates(), features=features)
        policy.batch, policy.paced_by = 1, base
        return policy


class _Request(RolloutSettings):
    horizon: PositiveCount
    seed: Seed


def rollout(
    model: ModelBase,
    base: AnyPolicy,
    *,
    horizon: int = 20,
    samples: int = 32,
    discount: float = 1.0,
    seed: int = 1,
) -> Policy:
    """The policy that tries each candidate, follows `base` after it, and takes the cheapest.

    Parameters
    ----------
    model : model
        A built-in model or your own.
    base : Policy or callable
        The policy to improve on, as for `evaluate`.
    horizon, samples : int
        The steps of each path that is simulated from a candidate, and how many paths.
    discount : float
        Within the horizon.
    seed : int

    Returns
    -------
    Policy

    Examples
    --------
    >>> model = fastndp.LostSales(lead_time=2)
    >>> better = fastndp.rollout(model, lambda state: 3, horizon=8, samples=100)
    >>> better([0, 0]) > 3
    True
    """
    require_model(model)
    with named_errors():
        request = _Request(horizon=horizon, samples=samples, discount=discount, seed=seed)
    return request.build(model, adopt(model, base), request.seed)
