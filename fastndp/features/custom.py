"""Features that the model or the user computes."""

from typing import Literal

import numpy as np

from fastndp.features.base import FeatureSettings, Fitted, Term, find_view, require_feature_count
from fastndp.problem import Problem
from fastndp.schema import key
from fastndp_kernels.arrays import zeros
from fastndp_kernels.features import combine
from fastndp_kernels.structs import Bound


class Custom(FeatureSettings):
    kind: Literal["custom"] = "custom"
    on: str = key(..., "the summary whose outputs are the features")

    def check(self, model: Problem) -> None:
        require_feature_count(find_view(model, self.on).size)

    def build(self, model: Problem, fitted: Fitted) -> Term:
        view = find_view(model, self.on)
        basis = combine.Function(function=view.encode, values=zeros(view.size))
        score = view.score or Bound(combine.score_function, basis)
        encode = Bound(combine.encode_function, basis)
        return Term(encode, score, np.ones(view.size, bool), step=view.step)
