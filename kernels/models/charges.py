"""The day's cost of a model that pays for stock held and for demand lost."""

from typing import Any

from fastndp_kernels.lowlevel.compiler import inline

TALLY = ("holding", "shortage", "demand", "lost")


@inline
def charge(model: Any, held: float, demand: float, lost: float) -> float:
    """`model` has a `holding_cost`, a `shortage_cost` and a `tally`."""
    holding, shortage, tally = model.holding_cost * held, model.shortage_cost * lost, model.tally
    tally[0] += holding
    tally[1] += shortage
    tally[2] += demand
    tally[3] += lost
    return holding + shortage
