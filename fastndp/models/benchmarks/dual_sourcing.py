"""Dual sourcing (Böttcher, Asikis and Fragkos, 2023): a slow supplier, and a dear one at once.

The state is the stock less any backlog, then the regular orders due in 1, 2, ... days.
"""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

import fastndp
from fastndp.support.schema import Count, NonNegative


def start(p: Any, rng: Any, state: np.ndarray) -> None:
    state[:] = 0


def offer(p: Any, state: np.ndarray, expedited: float, regular: float, menu: Any) -> None:
    post = menu.add((expedited, regular), p.premium * expedited)
    for due in range(len(state)):
        post[due] = state[due]
    post[0] += expedited
    post[len(state)] = regular


def candidates(p: Any, state: np.ndarray, menu: Any) -> None:
    """The bounds keep the states finite, and exclude no optimal order."""
    least, room = int(max(-p.most - state[0], 0)), int(p.most * (len(state) + 2) - state.sum())
    for expedited in range(least, max(least, min(2 * p.most, room)) + 1):
        for regular in range(max(min(p.most, room - expedited), 0) + 1):
            offer(p, state, expedited, regular, menu)


def transition(p: Any, post: np.ndarray, demand: int, state: np.ndarray) -> tuple[float, bool]:
    left = post[0] - demand
    for due in range(len(state)):
        state[due] = post[due + 1]
    state[0] += left
    return max(p.holding * left, -p.shortage * left), False


def capped_dual_index(p: Any, state: np.ndarray, menu: Any) -> None:
    expedited = max(p.levels[0] - state[0], 0)
    regular = min(max(p.levels[1] - state.sum() - expedited, 0), p.levels[2])
    offer(p, state, expedited, regular, menu)


def make(
    lead_time: Annotated[Count, Field(ge=1, le=100)] = 2,
    max_demand: Annotated[Count, Field(ge=1, le=200)] = 4,
    premium: NonNegative = 5.0,
    holding_cost: NonNegative = 5.0,
    shortage_cost: NonNegative = 495.0,
) -> fastndp.Model:
    return fastndp.Model(
        name="dual-sourcing",
        state_names=["stock", *(f"due in {days}" for days in range(1, lead_time))],
        post_size=lead_time + 1,
        action_names=["expedited", "regular"],
        max_candidates=(2 * max_demand + 1) * (max_demand + 1),
        action_bounds=(0, [2 * max_demand, max_demand]),
        start=start,
        candidates=candidates,
        transition=transition,
        events=np.full(max_demand + 1, 1 / (max_demand + 1)),
        baseline=capped_dual_index,
        max_levels=[2 * max_demand, (lead_time + 1) * max_demand, max_demand],
        params={"most": max_demand, "premium": premium}
        | {"holding": holding_cost, "shortage": shortage_cost},
    )
