"""Mountain car (Moore, 1990): a weak car must swing out of a valley. Each step costs 1."""

import math
from typing import Any

import numpy as np

import fastndp


def start(p: Any, rng: Any, state: np.ndarray) -> None:
    state[0], state[1] = rng.uniform(-0.6, -0.4), 0.0


def candidates(p: Any, state: np.ndarray, menu: Any) -> None:
    """Nothing is random, so the post-decision state is the next state."""
    coasting = state[1] - 0.0025 * math.cos(3 * state[0])
    for push in range(-1, 2):
        post, speed = menu.add(push, 1.0), min(max(coasting + 0.001 * push, -0.07), 0.07)
        post[0] = min(max(state[0] + speed, -1.2), 0.6)
        post[1] = speed if post[0] > -1.2 else 0.0


def step(p: Any, post: np.ndarray, rng: Any, state: np.ndarray) -> tuple[float, bool]:
    state[0], state[1] = post[0], post[1]
    return 0.0, post[0] >= 0.5


def make() -> fastndp.Model:
    return fastndp.Model(
        name="mountain-car",
        state_names=["position", "speed"],
        action_names=["push"],
        episodic=True,
        action_bounds=(-1, 1),
        start=start,
        candidates=candidates,
        step=step,
    )
