"""Features that the model or the user computes."""

from typing import Literal

import numpy as np

from fastndp.core.model import ModelBase
from fastndp.support.schema import key
from fastndp.values.features.base import (
    FeatureSettings,
    Fitted,
    Term,
    require_feature_count,
)
from fastndp_kernels.lowlevel.arrays import zeros
from fastndp_kernels.lowlevel.structs import Closure
from fastndp_kernels.values import combine


class Custom(FeatureSettings):
    kind: Literal["custom"] = "custom"
    on: str = key(..., "the summary whose outputs are the features")

    def check(self, model: ModelBase) -> None:
        require_feature_count(model.summary(self.on).size)

    def chooses_controls(self, model: ModelBase) -> bool:
        return model.summary(self.on).decide is not None

    def build(self, model: ModelBase, fitted: Fitted) -> Term:
        summary = model.summary(self.on)
        basis = combine.Function(function=summary.encode, values=zeros(summary.size))
        score = summary.score or Closure(combine.score_function, basis)
        encode = Closure(combine.encode_function, basis)
        decide = summary.decide
        rule = (lambda weights: decide(weights, self.constant)) if decide else None
        return Term(encode, score, np.ones(summary.size, bool), rule, summary.step)
