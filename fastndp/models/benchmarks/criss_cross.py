"""The criss-cross network of queues (Dai and Gluzman, 2022), uniformised.

Server 1 serves class 1, which then joins class 2 at server 2, or class 3. The action is the class
that it serves, or 0. A step costs the number of jobs.
"""

from typing import Any, Literal

import numpy as np

import fastndp
from fastndp.support.schema import PositiveCount


def start(p: Any, rng: Any, state: np.ndarray) -> None:
    state[:] = 0


def offer(state: np.ndarray, served: int, menu: Any) -> None:
    post = menu.add(served, state[0] + state[1] + state[2])
    post[0], post[1], post[2] = state[0], state[1], state[2]
    post[3], post[4] = served == 1, served == 3


def candidates(p: Any, state: np.ndarray, menu: Any) -> None:
    if state[0] > 0:
        offer(state, 1, menu)
    offer(state, 3 if state[2] > 0 else 0, menu)  # it may idle, and not feed server 2


def transition(p: Any, post: np.ndarray, event: int, state: np.ndarray) -> tuple[float, bool]:
    """Classes 1 and 3 arrive, or class 1, 2 or 3 is served."""
    passed = event == 2 and post[3] > 0 and post[1] < p.room
    state[0] = min(post[0] + (event == 0), p.room) - passed
    state[1] = max(post[1] + passed - (event == 3), 0)
    state[2] = min(post[2] + (event == 1), p.room) - (event == 4) * post[4]
    return 0.0, False


def threshold(p: Any, state: np.ndarray, menu: Any) -> None:
    feeds = state[0] > 0 and (state[1] < p.levels[0] or state[2] == 0)
    offer(state, 1 if feeds else 3 if state[2] > 0 else 0, menu)


def make(
    load: Literal["IL", "BL", "IM", "BM", "IH", "BH"] = "IM", room: PositiveCount = 10**9
) -> fastndp.Model:
    arrival = {"L": 0.3, "M": 0.6, "H": 0.9}[load[1]]
    rates = np.array([arrival, arrival, 2, {"I": 1.5, "B": 1}[load[0]], 2])
    return fastndp.Model(
        name="criss-cross",
        state_names=["class 1", "class 2", "class 3"],
        post_size=5,
        action_names=["served"],
        action_bounds=(0, 3),
        start=start,
        candidates=candidates,
        transition=transition,
        events=rates / rates.sum(),
        baseline=threshold,
        max_levels=[20],
        params={"room": room},
    )
