"""Ten small problems that played no part in tuning, each small enough to solve exactly."""

import numpy as np
from scipy import stats

import fastndp


def empty(p, rng, state):
    state[:] = 0


def law(distribution, values):
    chances = distribution.pmf(np.arange(values))
    return chances / chances.sum()


def joint(*laws):
    """The first law's value is the event's lowest digit."""
    chances = np.ones(1)
    for each in laws:
        chances = np.outer(each, chances).ravel()
    return chances


def battery():
    """Charge or discharge against a price that reverts to its mean, with losses."""

    def candidates(p, state, menu):
        for flow in range(max(-3, -int(state[0])), min(3, 20 - int(state[0])) + 1):
            price = 20 + 5 * state[1]
            post = menu.add(flow, -price * flow * (1.08 if flow > 0 else 0.92))
            post[0], post[1] = state[0] + flow, state[1]

    def transition(p, post, event, state):
        state[0], state[1] = post[0], min(max(round(0.8 * post[1] + 1.4 + event - 3), 0), 14)
        return 0.0, False

    events = law(stats.binom(6, 0.5), 7)
    return dict(state_size=2, candidates=candidates, transition=transition, events=events,
                rewards=True)  # fmt: skip


def polling():
    """One server and three queues, with a step lost at each switch."""

    def candidates(p, state, menu):
        for queue in range(3):
            post = menu.add(queue, state[0] + 2 * state[1] + 4 * state[2])
            post[:3], post[3] = state[:3], queue
            if queue == state[3]:
                post[queue] = max(post[queue] - 1, 0)

    def transition(p, post, event, state):
        state[:], cost = post, 0.0
        for queue in range(3):
            if event >> queue & 1:
                cost += 40.0 * (post[queue] == 10)
                state[queue] = min(post[queue] + 1, 10)
        return cost, False

    events = joint([0.7, 0.3], [0.8, 0.2], [0.85, 0.15])
    return dict(state_size=4, candidates=candidates, transition=transition, events=events)


def markdown():
    """Set one of five prices each week, to sell 40 units in 20 weeks."""

    def start(p, rng, state):
        state[0] = 40

    def candidates(p, state, menu):
        for price in range(5):
            post = menu.add(price)
            post[0], post[1] = state[0], price

    def transition(p, post, event, state):
        visitors, mood = event % 9, event // 9
        keen = (1.15 - 0.2 * post[1] - 0.015 * p.period) * (0.7 + 0.3 * mood)
        sold = min(post[0], max(round(visitors * keen), 0))
        state[0] = post[0] - sold
        return sold * (10 + 4 * post[1]), state[0] == 0

    events = joint(law(stats.poisson(3.5), 9), [0.3, 0.4, 0.3])
    return dict(state_size=1, post_size=2, start=start, candidates=candidates, events=events,
                transition=transition, rewards=True, horizon=20)  # fmt: skip


def joint_replenishment():
    """Two items share the fixed cost of a lorry."""

    def candidates(p, state, menu):
        for first in range(int(max(-6 - state[0], 0)), int(13 - state[0])):
            for second in range(int(max(-6 - state[1], 0)), int(11 - state[1])):
                cost = 18.0 * (first + second > 0) + 4 * (first > 0) + 6 * (second > 0)
                post = menu.add((first, second), cost)
                post[0], post[1] = state[0] + first, state[1] + second

    def transition(p, post, event, state):
        state[0], state[1] = post[0] - event % 5, post[1] - event // 5
        return max(state[0], -12 * state[0]) + max(1.5 * state[1], -15 * state[1]), False

    events = joint(law(stats.binom(4, 0.5), 5), law(stats.binom(3, 0.4), 4))
    return dict(state_size=2, action_size=2, candidates=candidates, transition=transition,
                events=events)  # fmt: skip


def car_rental():
    """Move cars overnight between two lots."""

    def candidates(p, state, menu):
        for moved in range(-min(5, int(state[1])), min(5, int(state[0])) + 1):
            post = menu.add(moved, -2.0 * abs(moved))
            post[0], post[1] = min(state[0] - moved, 15), min(state[1] + moved, 15)

    def transition(p, post, event, state):
        first, second = min(post[0], event % 6), min(post[1], event // 6 % 7)
        state[0] = min(post[0] - first + event // 42 % 3 + 2, 15)
        state[1] = min(post[1] - second + event // 126 + 1, 15)
        return 10 * (first + second) - 0.3 * (post[0] + post[1]), False

    returns = [0.3, 0.4, 0.3]
    events = joint(law(stats.poisson(2), 6), law(stats.poisson(3.5), 7), returns, returns)
    return dict(state_size=2, candidates=candidates, transition=transition, events=events,
                rewards=True)  # fmt: skip


def epidemic():
    """Choose how far to lock down, until nobody is infected."""

    def start(p, rng, state):
        state[0], state[1] = 55, 5  # susceptible, infected

    def candidates(p, state, menu):
        for level in range(4):
            post = menu.add(level, 0.35 * level**2 + 0.1 * state[1] + max(state[1] - 10, 0))
            post[0], post[1], post[2] = state[0], state[1], level

    def transition(p, post, event, state):
        infection = 2.6 * (1 - 0.25 * post[2]) * post[0] / 60
        spreads = (event + 0.5) / 40 < infection / (infection + 1)
        state[0], state[1] = post[0] - spreads, post[1] + (1 if spreads else -1)
        return 0.0, state[1] == 0

    return dict(state_size=2, post_size=3, start=start, candidates=candidates, episodic=True,
                transition=transition, events=np.full(40, 1 / 40))  # fmt: skip


def pig():
    """Reach 40 points in the fewest turns of the dice game."""

    def candidates(p, state, menu):
        for holds in range(1 + (state[1] > 0)):
            post = menu.add(holds, holds)
            post[0], post[1] = state[0] + holds * state[1], state[1] * (1 - holds)

    def transition(p, post, event, state):
        state[0], state[1] = post[0], post[1] + event + 1 if event else 0
        return 1.0 * (event == 0 or state.sum() >= 40), state.sum() >= 40

    return dict(state_size=2, candidates=candidates, transition=transition, episodic=True,
                events=np.full(6, 1 / 6))  # fmt: skip


def shuttle():
    """A shuttle of eight seats waits at one of two terminals, or crosses."""

    def candidates(p, state, menu):
        for leaves in range(2):
            post, here = menu.add(leaves, 14.0 * leaves), int(state[2])
            post[:] = state
            if leaves:
                post[here], post[2] = max(state[here] - 8, 0), 1 - here

    def transition(p, post, event, state):
        state[0], state[1] = min(post[0] + event % 4, 25), min(post[1] + event // 4, 25)
        state[2] = post[2]
        return 0.5 * (post[0] + post[1]), False

    events = joint(law(stats.poisson(1.2), 4), law(stats.poisson(0.5), 3))
    return dict(state_size=3, candidates=candidates, transition=transition, events=events)


def savings():
    """Consume or save out of an income that comes and goes."""

    def start(p, rng, state):
        state[0], state[1] = 500, 1

    def candidates(p, state, menu):
        for hundreds in range(1, min(int(state[0]) // 100, 15) + 1):
            post = menu.add(hundreds, np.log(hundreds))
            post[0], post[1] = state[0] - 100 * hundreds, state[1]

    def transition(p, post, event, state):
        state[1] = (event >= 1) if post[1] else (event >= 7)
        state[0] = min(post[0] + 100 + 700 * state[1], 6000)
        return 0.0, False

    return dict(state_size=2, start=start, candidates=candidates, transition=transition,
                events=np.full(10, 0.1), rewards=True)  # fmt: skip


def freshness():
    """Poll one of four sensors over unreliable links, to keep all their news fresh."""

    def candidates(p, state, menu):
        for sensor in range(4):
            post = menu.add(sensor, state[0] + 2 * state[1] + 0.3 * state[2] ** 2 + 5 * state[3])
            post[:4], post[4] = state, sensor

    def transition(p, post, event, state):
        for sensor in range(4):
            heard = post[4] == sensor and event < 9 - sensor * 2 + (sensor == 3) * 2
            state[sensor] = 0 if heard else min(post[sensor] + 1, 15)
        return 0.0, False

    return dict(state_size=4, post_size=5, candidates=candidates, transition=transition,
                events=np.full(10, 0.1))  # fmt: skip


TEN = (battery, polling, markdown, joint_replenishment, car_rental, epidemic, pig, shuttle)
TEN += (savings, freshness)


def model_of(problem):
    return fastndp.Model(name=problem.__name__.replace("_", " "), **{"start": empty, **problem()})


def without_outcomes(model):
    """The same model, as a user who wrote only `step` would have it."""
    given = {name: getattr(model.definition, name) for name in model.definition.model_fields_set}
    transition, events = given.pop("transition"), fastndp.Distribution(given.pop("events"))

    def step(p, post, rng, state):
        return transition(p, post, rng.choice(p.law), state)

    params = {**given.get("params", {}), "law": events}
    return fastndp.Model(**{**given, "step": step, "params": params})
