"""Wrap a user's functions in what they declared: events, parts of the cost, rewards, a horizon.

Each wrapper is compiled together with the function inside it, so it costs next to nothing.
"""

from collections.abc import Callable
from typing import Any

from fastndp_kernels.engine.menu import record_cost
from fastndp_kernels.lowlevel.arrays import Floats, add_scaled

Function = Callable[..., Any]


def from_events(transition: Function, law: Function | None) -> dict[str, Function]:
    """`step` and `outcomes`. Without `law(p, post)`, the events are those of `p.event_table`."""

    def table(p: Any, post: Floats) -> Any:
        return p.event_table

    def tabulated(p: Any, post: Floats) -> Any:
        return p.event_table.probabilities

    drawn, probabilities = (law, law) if law else (table, tabulated)

    def step(p: Any, post: Floats, rng: Any, state: Floats) -> Any:
        return transition(p, post, rng.choice(drawn(p, post)), state)

    def outcomes(p: Any, post: Floats, listed: Any) -> None:
        for event, probability in enumerate(probabilities(p, post)):
            if probability != 0:
                at = listed.count
                cost, listed.ended[at] = transition(p, post, event, listed.add(probability, 0.0))
                listed.costs[at] = record_cost(cost, listed.parts[at])

    return {"step": step, "outcomes": outcomes}


def in_parts(role: str, inner: Function) -> Function:
    def step(p: Any, post: Floats, rng: Any, state: Floats) -> Any:
        cost, ended = inner(p, post, rng, state)
        total = record_cost(cost, p.parts_)
        add_scaled(p.tally_, 1.0, p.parts_)
        return total, ended

    def perturb(p: Any, state: Floats, post: Floats, scale: float, rng: Any) -> float:
        return record_cost(inner(p, state, post, scale, rng), p.parts_)

    wrappers: dict[str, Function] = {"step": step, "perturb": perturb}
    return wrappers.get(role, inner)


def _negate(listed: Any) -> None:
    for index in range(listed.count):
        listed.costs[index] = 0.0 - listed.costs[index]


def as_costs(role: str, inner: Function) -> Function:
    def listing(p: Any, point: Floats, listed: Any) -> None:
        inner(p, point, listed)
        _negate(listed)

    def decide(p: Any, state: Floats, weights: Floats, menu: Any) -> None:
        inner(p, state, weights, menu)
        _negate(menu)

    def step(p: Any, post: Floats, rng: Any, state: Floats) -> Any:
        reward, ended = inner(p, post, rng, state)
        return 0.0 - reward, ended

    def perturb(p: Any, state: Floats, post: Floats, scale: float, rng: Any) -> float:
        return 0.0 - inner(p, state, post, scale, rng)

    wrappers: dict[str, Function] = {"step": step, "perturb": perturb, "decide": decide}
    return (wrappers | {"candidates": listing, "outcomes": listing}).get(role, inner)


def _untimed(p: Any, point: Floats) -> Floats:
    p.period = int(point[-1])
    return point[:-1]


def _stamp(points: Any, count: int, period: int) -> None:
    for row in range(count):
        points[row, -1] = period


def timed(role: str, inner: Function) -> Function:
    """The period is the last number of every state, but the functions find it in `p.period`."""

    def start(p: Any, rng: Any, state: Floats) -> None:
        state[-1] = 0
        inner(p, rng, _untimed(p, state))

    def candidates(p: Any, state: Floats, menu: Any) -> None:
        inner(p, _untimed(p, state), menu)
        _stamp(menu.posts, menu.rows, p.period)

    def decide(p: Any, state: Floats, weights: Floats, menu: Any) -> None:
        inner(p, _untimed(p, state), weights, menu)
        _stamp(menu.posts, menu.rows, p.period)

    def step(p: Any, post: Floats, rng: Any, state: Floats) -> Any:
        cost, ended = inner(p, _untimed(p, post), rng, state[:-1])
        state[-1] = post[-1] + 1
        return cost, bool(ended) or state[-1] >= p.horizon

    def outcomes(p: Any, post: Floats, listed: Any) -> None:
        inner(p, _untimed(p, post), listed)
        _stamp(listed.states, listed.count, p.period + 1)
        for index in range(listed.count):
            listed.ended[index] |= p.period + 1 >= p.horizon

    def perturb(p: Any, state: Floats, post: Floats, scale: float, rng: Any) -> float:
        return inner(p, _untimed(p, state), post[:-1], scale, rng)

    def summary(p: Any, post: Floats, out: Floats) -> None:
        inner(p, _untimed(p, post), out)

    def score(p: Any, menu: Any, weights: Floats) -> None:
        p.period = int(menu.posts[0, -1])
        inner(p, menu, weights)

    wrappers = (start, candidates, decide, step, outcomes, perturb, summary, score)
    return next(each for each in wrappers if each.__name__ == role)  # type: ignore[return-value]
