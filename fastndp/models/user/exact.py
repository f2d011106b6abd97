"""A user's model in the exact solver."""

from typing import Any

import numpy as np

from fastndp.core.agreement import require_agreement
from fastndp.exact.expectation import Supplied
from fastndp.exact.form import ExactForm
from fastndp.exact.listing import Rules
from fastndp.exact.options import Options
from fastndp_kernels.lowlevel.arrays import Floats2


class _OfRewards:
    def __init__(self, expectation: Any) -> None:
        self._expectation = expectation

    def __getattr__(self, name: str) -> Any:
        return getattr(self._expectation, name)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.negative(self._expectation(-values))


class Form(ExactForm):
    model: Any

    def process(self, rules: Rules, options: Options) -> Supplied | None:
        found = self.model.definition
        if found.expectation is None or (rules.follows and rules.outcomes):
            return None
        expectation = _OfRewards(found.expectation) if found.rewards else found.expectation
        return Supplied(rules, expectation, options)

    def verify(self, posts: Floats2) -> None:
        if self.model.definition.outcomes:
            require_agreement(self.model, posts)
