"""How a model is solved exactly. A model overrides what it can do better."""

from dataclasses import dataclass
from typing import Any

from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy
from fastndp.exact.listing import Rules
from fastndp.exact.options import Options
from fastndp_kernels.lowlevel.arrays import Floats2
from fastndp_kernels.lowlevel.structs import Closure


@dataclass(frozen=True)
class ExactForm:
    model: ModelBase

    def controls(self, options: Options) -> Policy:
        """A policy whose candidates are all the controls to choose from."""
        return Policy.from_parts(self.model, "controls", self.model.candidates())

    def outcomes(self) -> tuple[Closure, int] | None:
        return self.model.outcomes()

    def process(self, rules: Rules, options: Options) -> Any:
        """A `Process` with a `space`, if there is a better one than listing from the start."""
        return None

    def verify(self, posts: Floats2) -> None:
        """Check the model on the post-decision states that listing found."""
