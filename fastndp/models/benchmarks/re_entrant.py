"""A re-entrant line of queues (Dai and Gluzman, 2022), uniformised.

Each station serves one of its three classes, and never idles while it has work. The action is the
choices, from 0 to 2, as the digits of a number in base 3. A step costs the number of jobs.
"""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

import fastndp
from fastndp.support.schema import Count

ARRIVAL = 9 / 140
SERVICE = ([1 / 8, 1 / 2, 1 / 4], [1 / 6, 1 / 7, 1])  # at odd and at even stations


def start(p: Any, rng: Any, state: np.ndarray) -> None:
    state[:] = 0


def offer(state: np.ndarray, action: int, menu: Any) -> None:
    """A post-decision state is the queues, then a flag for each that is served."""
    post, classes = menu.add(action, state.sum()), len(state)
    for first in range(0, classes, 3):
        for at in range(first, first + 3):
            post[at], post[classes + at] = state[at], at == first + action % 3 and state[at] > 0
        action //= 3


def candidates(p: Any, state: np.ndarray, menu: Any) -> None:
    for action in range(p.actions):
        works, digits = True, action
        for first in range(0, len(state), 3):
            idle = state[first] + state[first + 1] + state[first + 2] == 0
            works &= digits % 3 == 0 if idle else state[first + digits % 3] > 0
            digits //= 3
        if works:
            offer(state, action, menu)


def transition(p: Any, post: np.ndarray, event: int, state: np.ndarray) -> tuple[float, bool]:
    """A class is served, or last, class 1 or 3 arrives."""
    classes = len(state)
    for at in range(classes):
        state[at] = post[at]
    if event >= classes:
        state[2 * (event - classes)] += 1
    elif post[classes + event]:
        state[event] -= 1
        if event <= classes - 3:
            state[event + 3 if event + 3 < classes else 1] += 1
    return 0.0, False


def highest_class_first(p: Any, state: np.ndarray, menu: Any) -> None:
    action = 0
    for first in range(len(state) - 3, -1, -3):
        action = 3 * action + (2 if state[first + 2] > 0 else 1 if state[first + 1] > 0 else 0)
    offer(state, action, menu)


def make(stations: Annotated[Count, Field(ge=1, le=8)] = 2) -> fastndp.Model:
    rates = np.append([SERVICE[at % 2] for at in range(stations)], [ARRIVAL, ARRIVAL])
    return fastndp.Model(
        name="re-entrant",
        state_names=[f"class {at + 1}" for at in range(3 * stations)],
        post_size=6 * stations,
        max_candidates=3**stations,
        start=start,
        candidates=candidates,
        transition=transition,
        events=rates / rates.sum(),
        baseline=highest_class_first,
        params={"actions": 3**stations},
    )
