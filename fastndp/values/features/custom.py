"""Features that the model or the user computes."""

from typing import Literal

import numpy as np

from fastndp.core.model import ModelBase
from fastndp.support.schema import key
from fastndp.values.features.base import (
    FeatureSettings,
    Fitted,
    Term,
    find_view,
    require_feature_count,
)
from fastndp_kernels.lowlevel.arrays import zeros
from fastndp_kernels.lowlevel.structs import Closure
from fastndp_kernels.values import combine


class Custom(FeatureSettings):
    kind: Literal["custom"] = "custom"
    on: str = key(..., "the summary whose outputs are the features")

    def check(self, model: ModelBase) -> None:
        require_feature_count(find_view(model, self.on).size)

    def build(self, model: ModelBase, fitted: Fitted) -> Term:
        view = find_view(model, self.on)
        basis = combine.Function(function=view.encode, values=zeros(view.size))
        score = view.score or Closure(combine.score_function, basis)
        encode = Closure(combine.encode_function, basis)
        return Term(encode, score, np.ones(view.size, bool), step=view.step)
