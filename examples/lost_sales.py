"""Lost sales as a user's model, with the features that the built-in one has by default.

An order changes no cost until it arrives, so the summary carries the distribution of the stock
forward to that day. It shows a summary's own `score` and `step`, `scratch` and a `Distribution`.
"""

import numba
import numpy as np
from scipy import stats

import fastndp

TERMS = 6  # of the quadratic: five about the stock that will be left, then the order
SLOTS = 4096  # projections that are kept


def start(p, rng, state):
    state[:] = 0  # stock on hand, then orders due in 1, 2, ... days


def offer(state, order, menu):
    post = menu.add(order)
    for due in range(len(state)):
        post[due] = state[due]


def candidates(p, state, menu):
    offer(state, 0.0, menu)
    for order in range(int(min(p.position_limit - state.sum(), p.order_limit))):
        menu.vary(order + 1)


def base_stock(p, state, menu):
    offer(state, max(p.levels[0] - state.sum(), 0.0), menu)


def meet(p, post, rng, state):
    left = post[0] - rng.choice(p.demand)
    for due in range(len(state)):
        state[due] = post[due + 1]
    state[0] += max(left, 0.0)


def step(p, post, rng, state):
    meet(p, post, rng, state)
    return p.day_cost[int(post[0])], False  # the day's expected cost


@numba.njit(fastmath=True, boundscheck=False)  # the hot loop waives its checks, and so vectorises
def carry(before, rows, after):
    """after = before @ rows, four rows at a time."""
    after[:] = 0
    for j in range(0, len(before), 4):
        a, b, c, d = before[j], before[j + 1], before[j + 2], before[j + 3]
        for k in range(len(after) if a + b + c + d > 1e-7 else 0):
            after[k] += (
                a * rows[j, k] + b * rows[j + 1, k] + c * rows[j + 2, k] + d * rows[j + 3, k]
            )


def project(p, post, found):
    """Five numbers about the stock that will be left, then each order's cost on its arrival."""
    days, stock = len(post) - 1, p.stock
    stock[0] = 0
    stock[0, 0] = 1
    for due in range(days):
        carry(stock[due], p.leftovers[int(post[due]) :], stock[due + 1])
    carry(stock[-2], p.powers, p.moments)
    sooner = p.moments[1]
    carry(stock[-1], p.powers, p.moments)
    mean, square = p.moments[1], p.moments[2]
    found[0], found[1] = mean / p.spread - 1, np.sqrt(max(square - mean * mean, 0)) / p.spread - 1
    found[2], found[3] = 4 * stock[-1, 0] - 1, sooner / p.spread - 1
    found[4] = (post[days - 1] - p.mean) / p.spread
    carry(stock[-1], p.arrival_costs, found[TERMS - 1 :])


def projection(p, post):
    """Scoring, the features and the step all ask, and states recur, so answers are kept."""
    key = 1
    for due in range(len(post) - 1):
        key = key * 1_000_003 + int(post[due])
    slot = (key ^ key >> 23) * 0x2545F4914F6CDD1D >> 40 & SLOTS - 1
    if p.keys[slot] != key:
        project(p, post, p.known[slot])
        p.keys[slot] = key
    return slot


def features(p, post, out):
    """The cost of the day of arrival, then the terms and their products, the order's last."""
    slot, order, at = projection(p, post), (post[-1] - p.mean) / p.spread, 1
    out[0] = p.known[slot, TERMS - 1 + int(post[-1])] / p.unit
    for i in range(TERMS):
        out[at] = term = p.known[slot, i] if i < TERMS - 1 else order
        for j in range(i):
            out[at + 1 + j] = term * p.known[slot, j]
        out[at + 1 + i] = term * term
        at += i + 2


def score(p, menu, weights):
    """Only the terms that hold the order differ between the candidates, which are 0, 1, 2, ..."""
    slot, slope = projection(p, menu.candidate(0)), weights[-TERMS - 1]
    for j in range(TERMS - 1):
        slope += weights[j - TERMS] * p.known[slot, j]
    for index in range(menu.count):
        order, cost = (index - p.mean) / p.spread, p.known[slot, TERMS - 1 + index] / p.unit
        menu.scores[index] += weights[0] * cost + order * (slope + order * weights[-1])


def early_step(p, post, rng, state):
    """Charge today the cost of the day of arrival: the same average, with far less noise."""
    meet(p, post, rng, state)
    return p.known[projection(p, post), TERMS - 1 + int(post[-1])], False


def make(lead_time=4, shortage_cost=9.0, demand=None):
    demand = demand or stats.poisson(5)
    law, service = fastndp.Distribution(demand), shortage_cost / (shortage_cost + 1)
    over_lead_time = np.ones(1)
    for _ in range(lead_time + 1):
        over_lead_time = np.convolve(over_lead_time, law.probabilities)
    position_limit = int(np.searchsorted(over_lead_time.cumsum(), service))
    order_limit, bins = int(demand.ppf(service)), position_limit // 16 * 16 + 16
    stock, left = np.ogrid[: 2 * bins, :bins]
    leftovers = np.where(left > 0, demand.pmf(stock - left), demand.sf(stock - 1))
    excess = stock - np.arange(len(law.probabilities))
    day_cost = np.maximum(excess, -shortage_cost * excess) @ law.probabilities
    size, spread = 1 + TERMS * (TERMS + 3) // 2, demand.std()
    return fastndp.Model(
        name="own-lost-sales", state_size=lead_time, post_size=lead_time + 1,
        start=start, candidates=candidates, step=step, baseline=base_stock,
        action_slot=lead_time, controlled=(), max_levels=[position_limit],
        warmup=50 + 10 * lead_time,
        summaries={"projection": fastndp.Summary(features, size, score=score, step=early_step)},
        params={
            "demand": law, "day_cost": day_cost, "unit": day_cost.min(),
            "mean": demand.mean(), "spread": spread,
            "position_limit": position_limit, "order_limit": order_limit,
        },
        scratch={  # unlike params, these keep single precision
            "leftovers": np.float32(np.where(leftovers > 1e-9, leftovers, 0)),
            "arrival_costs": np.float32(day_cost[left.T + left]),
            "powers": np.float32(left.T ** np.minimum(np.arange(16), 2)),
            "moments": np.zeros(16, np.float32),
            "stock": np.zeros((lead_time + 1, bins), np.float32),
            "keys": np.zeros(SLOTS, int),
            "known": np.zeros((SLOTS, TERMS - 1 + bins), np.float32),
        },
        defaults={
            "transitions": 1_000_000,
            "features": {"kind": "custom", "on": "projection"},
            "learner": {"discount": 0.999, "block": 2000},
            "exploration": {"scale": max(0.3 * spread, 0.7)},
            "validation": {"every": 100_000, "steps": 5000},
            "search": {"generations": 20, "steps": 4000},
            "pilot": {"exploration": {"scale": max(0.4 * spread, 0.7)}},
        },
    )  # fmt: skip


model = make()
