"""A value that is linear in its features: a constant, if any, then each map's in turn."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fastndp.core.model import ModelBase
from fastndp.core.policy import Copies, Policy
from fastndp.errors import InputError
from fastndp.values.base import ValueFunction, whitened
from fastndp.values.features.base import (
    FeatureSettings,
    Fitted,
    Term,
    encode_rows,
    require_feature_count,
)
from fastndp_kernels.engine.interfaces import FEATURE_PADDING
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, round_up, zeros

_ROWS = 4096  # encoded at once


class LinearValue(ValueFunction):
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
        self.kernel, self.step = self.term.kernel(self.constant), self.term.step
        self._encoders = Copies(self.term.encode)

    def __call__(self, weights: Floats, posts: Floats2) -> Floats:
        encode, values = self._encoders.take(), []
        for first in range(0, max(len(posts), 1), _ROWS):
            features = encode_rows(
                encode, posts[first : first + _ROWS].copy(), self.size - self.constant
            )
            values.append(np.einsum("ij,j", features, weights[self.constant :]))
        self._encoders.give_back(encode)
        return np.concatenate(values) + self.constant * weights[0]

    def directions(self, gram: Floats2) -> Floats2:
        return whitened(gram, self.affects_decisions)

    def padded(self, weights: ArrayLike | None = None) -> Floats:
        result = zeros(round_up(self.size, FEATURE_PADDING))
        if weights is not None:
            if np.shape(weights) != (self.size,):
                raise InputError(f"weights: the features need {self.size}, not {np.size(weights)}")
            result[: self.size] = weights
        return result

    def policy(self, weights: ArrayLike, name: str = "learned", cost_weight: float = 1.0) -> Policy:
        padded, own = self.padded(weights), self.term.candidates
        candidates = own(padded) if own else self.model.candidates()
        return Policy.from_parts(
            self.model, name, candidates, padded, self.kernel, cost_weight=cost_weight
        )
