"""Lost sales as a user would write it, through the public interface."""

from typing import Any

import numpy as np

import fastndp


def start(p: Any, rng: Any, state: np.ndarray) -> None:
    state[:] = 0


def _list_first(state: np.ndarray, menu: Any, order: float) -> None:
    post = menu.add(order)
    for due in range(len(state)):
        post[due] = state[due]


def candidates(p: Any, state: np.ndarray, menu: Any) -> None:
    _list_first(state, menu, 0.0)
    for order in range(int(min(p.position_limit - state.sum(), p.order_limit))):
        menu.vary(order + 1)


def base_stock(p: Any, state: np.ndarray, menu: Any) -> None:
    _list_first(state, menu, max(p.levels[0] - state.sum(), 0.0))


def step(p: Any, post: np.ndarray, rng: Any, state: np.ndarray) -> tuple[float, bool]:
    left = post[0] - np.searchsorted(p.at_most, rng.uniform(), side="right")
    for due in range(len(state)):
        state[due] = post[due + 1]
    state[0] += max(left, 0.0)
    return p.holding_cost * max(left, 0.0) + p.shortage_cost * max(-left, 0.0), False


def copy_of(model: fastndp.LostSales) -> fastndp.Model:
    keys = ("holding_cost", "shortage_cost", "position_limit", "order_limit")
    return fastndp.Model(
        start=start,
        candidates=candidates,
        step=step,
        baseline=base_stock,
        state_size=model.lead_time,
        post_size=model.lead_time + 1,
        action_slot=model.lead_time,
        controlled=(),
        max_candidates=model.order_limit + 1,
        max_levels=[model.position_limit],
        warmup=model.warmup,
        params={
            "at_most": model.demand_probabilities.cumsum(),
            **{key: getattr(model, key) for key in keys},
        },
    )
