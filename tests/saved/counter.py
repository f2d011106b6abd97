"""The model of the saved run `counter`: helpers, closures, constants and a summary. Do not edit."""

import numba
import numpy as np

import fastndp

FEES = np.array([0.0, 1.0, 2.5])


@numba.njit
def crowding(queue):
    return queue * queue / 8


def make(room):
    def start(p, rng, state):
        state[0] = 3 + rng.integers(4)

    def offer(state, served, menu):
        post = menu.add(served, FEES[served])
        post[0], post[1] = max(state[0] - served, 0), served

    def candidates(p, state, menu):
        for served in range(3):
            offer(state, served, menu)

    def baseline(p, state, menu):
        offer(state, 2 if state[0] > p.levels[0] else 1, menu)

    def step(p, post, rng, state):
        state[0] = min(post[0] + rng.poisson(p.arrivals), room)
        return crowding(post[0]) + 0.1 * rng.normal(), rng.uniform() < 0.05

    def load(p, post, out):
        out[0], out[1] = post[0], crowding(post[0])

    return fastndp.Model(
        name="counter", state_size=1, post_size=2, episodic=True, max_levels=[6], action_slot=1,
        start=start, candidates=candidates, step=step, baseline=baseline,
        params={"arrivals": 1.0}, summaries={"load": fastndp.Summary(load, 2)},
    )  # fmt: skip


model = make(12)
