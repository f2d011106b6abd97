"""The outcomes of the noise from one post-decision state, as a model lists them."""

from typing import Annotated, Any

import numpy as np
from numba.extending import overload_method

from fastndp_kernels.engine.menu import ModelError, record_cost
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Ints, all_finite, zeros
from fastndp_kernels.lowlevel.compiler import inline, inline_view, kernel
from fastndp_kernels.lowlevel.structs import Closure, Struct, StructType, call, signature

SUM_TOLERANCE = 1e-9  # of probabilities
_SINGLE_SUM_TOLERANCE = 1e-5  # if they were made in single precision


class OutcomesType(StructType):
    pass


class Outcomes(Struct, type_class=OutcomesType):
    states: Floats2
    probabilities: Floats
    costs: Floats
    parts: Floats2  # of each cost, as on a menu
    ended: Ints
    width: int  # of the part of a state that a user's function sees
    count: int = 0


# outcomes(post, outcomes)
ListOutcomes = Annotated[Closure, signature(Floats, Outcomes)]


def new_outcomes(state_size: int, capacity: int, parts: int = 0, hidden: int = 0) -> Outcomes:
    return Outcomes(
        states=zeros((capacity, state_size)),
        probabilities=zeros(capacity),
        costs=zeros(capacity),
        parts=zeros((capacity + 1, parts)),
        width=state_size - hidden,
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
        outcomes, float(probability), record_cost(cost, outcomes.parts[outcomes.count]), bool(ended)
    )[: outcomes.width]


@kernel
def sum_tolerance_of(probabilities: Floats) -> float:
    single = True
    for probability in probabilities:
        single &= np.float32(probability) == probability
    return _SINGLE_SUM_TOLERANCE if single else SUM_TOLERANCE


@inline
def list_outcomes(function: Closure | None, post: Floats, listed: Outcomes) -> None:
    """List them, check them, and scale their probabilities to sum to 1."""
    listed.count = 0
    call(function, post, listed)
    probabilities, total = listed.probabilities[: listed.count], 0.0
    for probability in probabilities:
        if not probability >= 0:
            raise ModelError("outcomes() gave a probability that is negative or NaN")
        total += probability
    if not (abs(total - 1) <= SUM_TOLERANCE or abs(total - 1) <= sum_tolerance_of(probabilities)):
        raise ModelError("outcomes() gave probabilities that do not sum to 1")
    for index in range(listed.count):
        probabilities[index] /= total
        if probabilities[index] == 0:
            listed.costs[index] = 0.0
    if not all_finite(listed.costs[: listed.count]):
        raise ModelError("outcomes() gave a cost that is NaN or infinite")
