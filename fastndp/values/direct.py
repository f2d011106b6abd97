"""In place of a value: a network that gives the action itself."""

from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from fastndp.core.model import ModelBase
from fastndp.core.pathwise import Pathwise
from fastndp.core.policy import Policy
from fastndp.errors import InputError
from fastndp.support.schema import Positive, PositiveCount, Schema, key
from fastndp.values.base import ValueFunction
from fastndp_kernels.lowlevel.arrays import Floats, Floats2


class PolicyNetwork(Schema):
    """A network that corrects the baseline's action, for a model that gives its cost's gradient."""

    kind: Literal["policy"] = "policy"
    width: Annotated[PositiveCount, Field(le=256, multiple_of=4)] = key(
        24, "units in a layer: a multiple of 4"
    )
    depth: Annotated[PositiveCount, Field(le=6)] = key(2, "layers")
    smoothness: Annotated[Positive, Field(ge=1e-6, le=100)] = key(
        0.5, "a unit gives (z + √(z² + this)) / 2"
    )

    def check(self, model: ModelBase) -> None:
        if model.lists_controls:
            raise InputError(f"features.kind: {model.name} has no gradient, which policy needs")


class DirectPolicy(ValueFunction):
    """It has weights and a policy, which is all that validation and selection ask of a value."""

    constant, step = False, None

    def __init__(self, family: Pathwise) -> None:
        self.family, self.size = family, family.size

    def __call__(self, weights: Floats, posts: Floats2) -> Floats:
        raise InputError("this run learnt its policy directly, and has no value function")

    def policy(self, weights: ArrayLike, name: str = "learned", cost_weight: float = 1.0) -> Policy:
        return self.family.policy(np.asarray(weights, float), name)

    def directions(self, gram: Floats2) -> Floats2:
        return np.zeros((0, self.size))

    def step_work(self, policy: Policy) -> float:
        return self.family.step_work()
