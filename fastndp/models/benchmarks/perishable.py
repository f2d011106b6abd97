"""Perishable inventory (De Moor, Gijsbrechts and Boute, 2022).

The state is the stock by the days that it has left, the oldest first, then the orders under way.
"""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from scipy.special import gammainc

import fastndp
from fastndp.support.schema import Count, NonNegative

# A gamma law of shape 4 and scale 1, rounded.
DEMAND = np.diff(gammainc(4, np.arange(30) + 0.5), prepend=0, append=1)


def start(p: Any, rng: Any, state: np.ndarray) -> None:
    state[:] = 0


def offer(p: Any, state: np.ndarray, order: float, menu: Any) -> None:
    post = menu.add(order, p.price * order)
    for at in range(len(state)):
        post[at] = state[at]
    post[len(state)] = order


def candidates(p: Any, state: np.ndarray, menu: Any) -> None:
    for order in range(p.most + 1):
        offer(p, state, order, menu)


def transition(p: Any, post: np.ndarray, demand: int, state: np.ndarray) -> tuple[float, bool]:
    unmet, cost = float(demand), 0.0
    for turn in range(p.life):
        days = turn if p.fifo else p.life - 1 - turn
        left, unmet = max(post[days] - unmet, 0), max(unmet - post[days], 0)
        cost += left * (p.holding if days else p.waste)
        if days:
            state[days - 1] = left
    for at in range(p.life, len(post)):
        state[at - 1] = post[at]
    return cost + p.shortage * unmet, False


def base_stock(p: Any, state: np.ndarray, menu: Any) -> None:
    offer(p, state, min(max(p.levels[0] - state.sum(), 0), p.most), menu)


def make(
    life: Annotated[Count, Field(ge=1, le=100)] = 2,
    lead_time: Annotated[Count, Field(ge=1, le=100)] = 1,
    issuing: Literal["fifo", "lifo"] = "fifo",
    waste_cost: NonNegative = 7.0,
    shortage_cost: NonNegative = 5.0,
) -> fastndp.Model:
    names = [f"keeps {days + 1}" for days in range(life)]
    return fastndp.Model(
        name="perishable",
        state_names=names + [f"due in {days}" for days in range(1, lead_time)],
        post_size=life + lead_time,
        action_names=["order"],
        action_bounds=(0, 10),
        start=start,
        candidates=candidates,
        transition=transition,
        events=DEMAND,
        baseline=base_stock,
        max_levels=[10 * (lead_time + 1)],
        params={"life": life, "fifo": issuing == "fifo", "most": 10, "price": 3.0}
        | {"holding": 1.0, "waste": waste_cost, "shortage": shortage_cost},
    )
