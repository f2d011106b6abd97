"""Small problems with known answers, written through the public interface."""

import numpy as np

import fastndp


def chain_start(p, rng, state):
    state[0] = p.first


def chain_step(p, post, rng, state):
    here = int(post[0])
    state[0] = rng.choice(p.moves[here])
    return p.costs[here], state[0] == p.last


def chain_features(p, post, out):
    out[:] = p.phi[int(post[0])]


def chain(moves, costs, phi, first=0, last=-1):
    """A Markov chain without controls. It ends on reaching `last`."""
    params = {"moves": moves, "costs": costs, "phi": phi, "first": first, "last": last}
    return fastndp.Model(
        start=chain_start,
        step=chain_step,
        state_size=1,
        episodic=last >= 0,
        params=params,
        summaries={"phi": fastndp.Summary(chain_features, phi.shape[1])},
    )


def boyan():
    """With costs for rewards, so the weights are 24, 16, 8, 0."""
    moves = 0.5 * (np.eye(13, k=-1) + np.eye(13, k=-2))
    moves[:2, 0] = 1
    hats = np.maximum(1 - np.abs(np.arange(13)[:, None] - [12, 8, 4, 0]) / 4, 0)
    return chain(moves, np.array([0, 2] + [3] * 11, float), hats, first=12, last=0)


def random_chain(seed, states=8, features=3):
    rng = np.random.default_rng(seed)
    moves = rng.dirichlet(np.full(states, 0.4), states)
    return moves, rng.normal(0, 1, states), rng.normal(0, 1, (states, features))


def walk_start(p, rng, state):
    state[0] = 1 + rng.integers(4)


def walk_candidates(p, state, menu):
    for direction in (-1, 1):
        post = menu.add(direction, -1 if state[0] in (2, 3) else 0)
        post[0], post[1] = state[0], direction


def walk_step(p, post, rng, state):
    move = post[1] if rng.uniform() < 0.9 else -post[1]
    state[0] = min(max(post[0] + move, 1), 4)
    return 0, False


def chain_walk():
    return fastndp.Model(
        start=walk_start, candidates=walk_candidates, step=walk_step, state_size=1, post_size=2
    )
