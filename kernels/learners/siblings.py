"""Play rival candidates on the same random numbers, and give each point met its λ-return.

The points that siblings reach on one day are a *set*. Decisions turn on the differences within a
set, and those have little noise. If the valuer looks ahead, the points are states and the
temporal differences are exact expectations.
"""

import math

from fastndp_kernels.engine.cache import find
from fastndp_kernels.engine.interfaces import Dynamics
from fastndp_kernels.engine.loop import NOISE, list_on, require_finite_cost
from fastndp_kernels.engine.menu import take
from fastndp_kernels.engine.streams import Stream, integers, subkey, uniform
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Ints, Singles2, sum_of
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.simd import copy
from fastndp_kernels.lowlevel.structs import Struct, call, present
from fastndp_kernels.values import neural
from fastndp_kernels.values.neural import POST, SCORE, Valuer
from fastndp_kernels.values.points import write_inputs

_NONE = -1
_LONGEST_WALK, _LONGEST_HABIT = 512, 64  # steps
_WALKING = 0.5  # the chance that a new path begins with a random walk
_LIVES = 64  # the first path lives so many times as long as the last


class Samples(Struct):
    inputs: Singles2
    values: Floats
    differences: Floats  # temporal ones, and in the end what the λ-return adds to the value
    nexts: Ints  # the row that follows; -2 - r for the one that follows row r
    firsts: Ints  # of each set's rows
    rows: int = 0
    sets: int = 0


class Siblings(Struct):
    """Those that are still apart come first."""

    states: Floats2
    posts: Floats2
    values: Floats  # of the posts
    tails: Ints  # each one's latest row
    count: int = 0
    has_greedy: bool = False  # whether the first began with the greedy candidate


class Actor(Struct):
    valuer: Valuer
    dynamics: Dynamics
    centred: bool  # whether costs are taken relative to their average
    paths: Floats2  # each one's state
    siblings: Siblings
    samples: Samples
    days: int  # that siblings are played for
    decay: float  # αλ
    straying: float  # the chance that a path goes on from any sibling, and not the greedy one
    choices: Stream
    rng: Stream
    steps: int = 0


@inline
def _log_uniform(rng: Stream, most: float) -> int:
    return int(math.exp(uniform(rng) * math.log(most + 1)))


@inline
def _fresh_key(actor: Actor) -> int:
    return subkey(integers(actor.choices, 2**53), 0)


@kernel
def _begin(actor: Actor, state: Floats) -> None:
    """A walk keeps each choice for a while: a new one each step would seldom get far."""
    menu, choices, after = actor.valuer.menu, actor.choices, actor.siblings.states[0]
    actor.rng.state = _fresh_key(actor)
    call(actor.dynamics.start, actor.rng, state)
    habit, choice = 0, 0.0
    for _ in range(_log_uniform(choices, _LONGEST_WALK) * (uniform(choices) < _WALKING)):
        if not habit:
            habit, choice = _log_uniform(choices, _LONGEST_HABIT), uniform(choices)
        habit, actor.valuer.menu_key, actor.rng.state = habit - 1, 0.0, _fresh_key(actor)
        list_on(actor.valuer.candidates, state, menu)
        take(menu, int(choice * menu.count))
        actor.steps += 1 + menu.count // 4
        if call(actor.dynamics.step, menu.post, actor.rng, after)[1]:
            return
        copy(after, state)


@kernel
def _branch(actor: Actor, state: Floats, tail: int) -> None:
    """The greedy candidate, then the winners of tournaments: odds fall as 1 / rank."""
    valuer, siblings, menu = actor.valuer, actor.siblings, actor.valuer.menu
    neural.score_state(valuer, state, find(valuer.decisions, state)[1])
    siblings.count, siblings.has_greedy = min(len(siblings.values), menu.count), True
    for k in range(siblings.count):
        if k:
            best = integers(actor.choices, menu.count)
            for _ in range(_log_uniform(actor.choices, 2 * menu.count) - 1):
                other = integers(actor.choices, menu.count)
                best = other if menu.scores[other] < menu.scores[best] else best
            while menu.scores[best] == math.inf:
                best = (best + 1) % menu.count
            take(menu, best)
        copy(menu.post, siblings.posts[k])
        siblings.values[k], siblings.tails[k] = valuer.values[menu.chosen], _NONE if k else tail
        menu.scores[menu.chosen] = math.inf
    valuer.menu_key = 0.0


@inline
def _add_row(actor: Actor, point: Floats, value: float, difference: float, tail: int) -> int:
    samples, row = actor.samples, actor.samples.rows
    write_inputs(actor.valuer.points, point, samples.inputs[row])
    samples.values[row], samples.differences[row], samples.nexts[row] = value, difference, _NONE
    if tail != _NONE:
        samples.nexts[tail] = row
    samples.rows = row + 1
    return row


@inline
def _twin_of(siblings: Siblings, k: int) -> int:
    for other in range(k):
        same = True
        for j in range(siblings.states.shape[1]):
            same &= siblings.states[other, j] == siblings.states[k, j]
        if same:
            return other
    return _NONE


@kernel
def _play_day(actor: Actor) -> None:
    valuer, siblings, samples = actor.valuer, actor.siblings, actor.samples
    key, ahead, left = _fresh_key(actor), present(valuer.ahead), 0
    for k in range(siblings.count):
        post, state, tail = siblings.posts[k], siblings.states[left], siblings.tails[k]
        valuer.stage = NOISE
        actor.rng.state, actor.steps = key, actor.steps + 1
        cost, ended = call(actor.dynamics.step, post, actor.rng, state)
        require_finite_cost(cost)
        if not ahead:
            tail = _add_row(actor, post, siblings.values[k], cost - siblings.values[k], tail)
        if ended:
            siblings.has_greedy &= k > 0
            continue
        place, twin = neural.decide(valuer, state), _twin_of(siblings, left)
        best = valuer.decisions.rows[place]
        if not ahead:
            samples.differences[tail] += valuer.discount * best[SCORE]
        if twin != _NONE:
            if tail != _NONE:
                samples.nexts[tail] = siblings.tails[twin] if ahead else -2 - siblings.tails[twin]
            continue
        if ahead:
            value = neural.value_of_point(valuer, state)
            tail = _add_row(actor, state, value, best[SCORE] - value, tail)
        copy(best[POST : POST + len(post)], siblings.posts[left])
        siblings.values[left] = best[SCORE] - neural.cost_of(valuer, place)
        siblings.tails[left] = tail
        left += 1
    siblings.count = left
    if samples.rows > samples.firsts[samples.sets]:
        samples.sets += 1
        samples.firsts[samples.sets] = samples.rows


@inline
def _play_siblings(actor: Actor, state: Floats, tail: int) -> int:
    """Move the path on. Returns the row whose return goes on with it, if there is one."""
    siblings = actor.siblings
    _branch(actor, state, tail)
    for _ in range(actor.days):
        _play_day(actor)
        if siblings.count <= 1:
            break
    strays = uniform(actor.choices) < actor.straying
    if not (siblings.count and (siblings.has_greedy or strays)):
        _begin(actor, state)
        return _NONE
    copy(siblings.states[integers(actor.choices, siblings.count) if strays else 0], state)
    return siblings.tails[0] if siblings.count == 1 else _NONE


@inline
def _add_returns(actor: Actor) -> None:
    """The mean temporal difference stands for the average cost."""
    samples, differences = actor.samples, actor.samples.differences
    mean = sum_of(differences[: samples.rows]) / samples.rows if actor.centred else 0.0
    for row in range(samples.rows - 1, -1, -1):
        after = samples.nexts[row]
        after = samples.nexts[-2 - after] if after < _NONE else after
        differences[row] += (0.0 if after == _NONE else actor.decay * differences[after]) - mean


@kernel
def play(actor: Actor, key: int, rows: int, renewal: float) -> None:
    """Make about so many rows. The first path begins anew with the chance `renewal`."""
    samples = actor.samples
    samples.rows, samples.sets, actor.choices.state = 0, 0, key
    for path in range(len(actor.paths)):
        state, tail = actor.paths[path], _NONE
        if uniform(actor.choices) < renewal * _LIVES ** (path / len(actor.paths)):
            _begin(actor, state)
        for _ in range(rows):
            if samples.rows * len(actor.paths) >= (path + 1) * rows:
                break
            tail = _play_siblings(actor, state, tail)
    if samples.rows:
        _add_returns(actor)
