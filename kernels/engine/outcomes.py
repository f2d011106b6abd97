"""The outcomes of the noise from one post-decision state, as a model lists them."""

from typing import Annotated, Any

import numpy as np
from numba.extending import overload_method

from fastndp_kernels.engine.menu import ModelError
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Ints, zeros
from fastndp_kernels.lowlevel.compiler import inline_view
from fastndp_kernels.lowlevel.structs import Closure, Struct, StructType, signature


class OutcomesType(StructType):
    pass


class Outcomes(Struct, type_class=OutcomesType):
    states: Floats2
    probabilities: Floats
    costs: Floats
    ended: Ints
    count: int = 0


# outcomes(post, outcomes)
ListOutcomes = Annotated[Closure, signature(Floats, Outcomes)]


def new_outcomes(state_size: int, capacity: int) -> Outcomes:
    return Outcomes(
        states=zeros((capacity, state_size)),
        probabilities=zeros(capacity),
        costs=zeros(capacity),
        ended=zeros(capacity, np.int64),
    )


@inline_view
def add_outcome(outcomes: Outcomes, probability: float, cost: float, ended: bool) -> Floats:
    """List an outcome. Returns its next state, for the caller to fill in."""
    index = outcomes.count
    if index >= len(outcomes.costs):
        raise ModelError("outcomes() listed more than max_outcomes outcomes")
    outcomes.probabilities[index], outcomes.costs[index] = probability, cost
    outcomes.ended[index] = ended
    outcomes.count = index + 1
    return outcomes.states[index]


@overload_method(OutcomesType, "add", strict=False)
def _add_method(outcomes: Any, probability: Any, cost: Any, ended: Any = False) -> Any:
    return lambda outcomes, probability, cost, ended=False: add_outcome(
        outcomes, float(probability), float(cost), bool(ended)
    )
