"""A Bermudan call on the dearest of several assets (Becker, Cheridito and Jentzen, 2019).

The state is the assets' prices. The action 1 exercises the option, and pays its discounted value.
"""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

import fastndp
from fastndp.support.schema import Count, Positive

RATE, DIVIDEND, VOLATILITY, STRIKE = 0.05, 0.1, 0.2, 100.0
DATES, YEARS = 9, 1 / 3  # after the first, and between two


def start(p: Any, rng: Any, state: np.ndarray) -> None:
    state[:] = p.spot


def offer(p: Any, state: np.ndarray, stops: int, menu: Any) -> None:
    payoff = math.exp(-RATE * YEARS * p.period) * max(state.max() - STRIKE, 0) if stops else 0.0
    post = menu.add(stops, payoff)
    for at in range(len(state)):
        post[at] = state[at]
    post[len(state)] = stops


def candidates(p: Any, state: np.ndarray, menu: Any) -> None:
    for stops in range(int(p.period == DATES), 2):
        offer(p, state, stops, menu)


def step(p: Any, post: np.ndarray, rng: Any, state: np.ndarray) -> tuple[float, bool]:
    if post[len(state)]:
        return 0.0, True
    drift, spread = (RATE - DIVIDEND - VOLATILITY**2 / 2) * YEARS, VOLATILITY * math.sqrt(YEARS)
    for at in range(len(state)):
        state[at] = post[at] * rng.lognormal(drift, spread)
    return 0.0, False


def european(p: Any, state: np.ndarray, menu: Any) -> None:
    offer(p, state, int(p.period == DATES), menu)


def make(
    assets: Annotated[Count, Field(ge=1, le=500)] = 2, spot: Positive = 100.0
) -> fastndp.Model:
    return fastndp.Model(
        name="max-call",
        state_names=[f"price {at + 1}" for at in range(assets)],
        post_size=assets + 1,
        action_names=["exercise"],
        rewards=True,
        horizon=DATES + 1,
        action_bounds=(0, 1),
        start=start,
        candidates=candidates,
        step=step,
        baseline=european,
        params={"spot": spot},
    )
