"""The features of a run: a constant, if any, then each map's in turn."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy
from fastndp.errors import InputError
from fastndp.values.features.base import FeatureSettings, Fitted, Term, require_feature_count
from fastndp_kernels.engine.interfaces import FEATURE_PADDING
from fastndp_kernels.lowlevel.arrays import Floats, round_up, zeros


class LinearValue:
    def __init__(
        self, model: ModelBase, maps: Sequence[FeatureSettings], fitted: Sequence[Fitted]
    ) -> None:
        terms = [each.build(model, found) for each, found in zip(maps, fitted, strict=True)]
        self.model, self.term = model, functools.reduce(Term.joined, terms)
        self.constant = any(each.constant for each in maps)
        self.affects_decisions = np.concatenate(
            [np.zeros(self.constant * 1, bool), self.term.affects_decisions]
        )
        self.size = len(self.affects_decisions)
        require_feature_count(self.size)
        self.kernel = self.term.kernel(self.constant)

    def padded(self, weights: ArrayLike | None = None) -> Floats:
        result = zeros(round_up(self.size, FEATURE_PADDING))
        if weights is not None:
            if np.shape(weights) != (self.size,):
                raise InputError(f"weights: the features need {self.size}, not {np.size(weights)}")
            result[: self.size] = weights
        return result

    def policy(self, weights: ArrayLike, name: str = "learned", cost_weight: float = 1.0) -> Policy:
        """The greedy policy."""
        padded, own = self.padded(weights), self.term.candidates
        candidates = own(padded) if own else self.model.candidates()
        return Policy.from_parts(
            self.model, name, candidates, padded, self.kernel, cost_weight=cost_weight
        )
