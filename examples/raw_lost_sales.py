"""Lost sales as a user's model on its raw state, with no features and no baseline."""

import numpy as np

import fastndp


def start(p, rng, state):
    state[:] = 0  # stock on hand, then orders due in 1, 2, ... days


def candidates(p, state, menu):
    for order in range(int(max(min(p.position_limit - state.sum(), p.order_limit), 0)) + 1):
        post = menu.add(order)
        for due in range(len(state)):
            post[due] = state[due]
        post[len(state)] = order


def transition(p, post, demand, state):
    left = post[0] - demand
    for due in range(len(state)):
        state[due] = post[due + 1]
    state[0] += max(left, 0)
    return max(left, -p.shortage * left), False


def make(**keys):
    """Takes the keys of `fastndp.LostSales`, whose demand and bounds it borrows."""
    like = fastndp.LostSales(**keys)
    return fastndp.Model(
        name="raw-lost-sales", state_size=like.lead_time, post_size=like.lead_time + 1,
        start=start, candidates=candidates, transition=transition,
        events=np.array(like.demand_probabilities),
        params={"shortage": like.shortage_cost, "position_limit": like.position_limit,
                "order_limit": like.order_limit},
    )  # fmt: skip


model = make()
