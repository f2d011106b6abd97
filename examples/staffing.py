"""How many servers to keep on, when jobs queue and switching a server on is dear."""

import fastndp


def start(p, rng, state):
    state[:] = 0


def offer(p, state, servers, menu):
    post = menu.add(servers, p.wage * servers + p.startup * max(servers - state[1], 0))
    post[0] = max(state[0] - servers, 0)  # each server finishes one job
    post[1] = servers


def candidates(p, state, menu):
    for servers in range(p.servers + 1):
        offer(p, state, servers, menu)


def arrive(p, post, arrivals, state):
    state[0] = min(post[0] + arrivals, p.room)
    state[1] = post[1]
    return p.waiting * post[0] + p.refusal * (post[0] + arrivals - state[0]), False


def baseline(p, state, menu):
    offer(p, state, min(p.levels[0], p.servers), menu)  # always the same number


model = fastndp.Model(
    name="staffing", state_names=["jobs", "servers"], max_levels=[8],
    start=start, candidates=candidates, transition=arrive, events="arrivals", baseline=baseline,
    params=dict(servers=8, room=40, wage=3.0, startup=4.0, waiting=1.0, refusal=50.0,
                arrivals=[0.3, 0.2, 0.15, 0.1, 0.05, 0.05, 0.05, 0.05, 0.05]),
)  # fmt: skip
