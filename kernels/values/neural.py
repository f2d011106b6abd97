"""Score a decision's candidates with a network, in one batch.

The network values post-decision states or, if it looks `ahead`, the states that their listed
outcomes lead to. States recur, so values and whole decisions are kept until the weights change.
"""

from typing import Annotated

import numpy as np

from fastndp_kernels.engine.cache import Cache, find, locate, word_of, word_part
from fastndp_kernels.engine.interfaces import Candidates
from fastndp_kernels.engine.loop import CANDIDATES, SCORING, least_finite_score, list_on
from fastndp_kernels.engine.menu import Menu, add, clear, start_scores, take
from fastndp_kernels.engine.outcomes import Outcomes, list_outcomes
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Ints, Ints32
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.simd import copy, load_one
from fastndp_kernels.lowlevel.structs import Closure, Struct, present, signature
from fastndp_kernels.values.points import Points, ask, ask_for, evaluate, number_of

SCORE, _COST, _ACTION, POST = 1, 2, 3, 4  # of a known decision; its vector and parts follow


class Posts(Struct):
    """The outcomes of the post-decision states met so far. Those of the nth are the terms from
    firsts[n] to firsts[n + 1] - 1."""

    numbers: Cache
    costs: Floats  # expected
    values: Floats
    versions: Ints32
    firsts: Ints32
    nexts: Ints32  # each term's point
    chances: Floats
    count: int = 0


class Valuer(Struct):
    candidates: Candidates
    menu: Menu
    ahead: Annotated[Closure | None, signature(Floats, Outcomes)]
    listed: Outcomes
    discount: float
    unit: float  # of the network's output
    points: Points
    posts: Posts
    decisions: Cache
    numbers: Ints  # of the menu's post-decision states
    values: Floats  # likewise
    offset: float = 0.0
    menu_key: float = 0.0  # of the state whose candidates are on the menu
    outcomes: int = 0  # these four count the work done
    terms: int = 0
    scored: int = 0
    menus: int = 0
    stage: int = 0


@kernel
def load(valuer: Valuer, weights: Floats) -> None:
    singles = valuer.points.network.weights
    same = valuer.offset == weights[0] * valuer.unit
    valuer.offset = weights[0] * valuer.unit
    for at in range(len(weights) - 1):
        same &= singles[at] == np.float32(weights[at + 1])
        singles[at] = weights[at + 1]
    if not same:
        valuer.points.version = valuer.decisions.stamp = valuer.points.version + 1


@kernel
def _forget_points(valuer: Valuer) -> None:
    points, posts = valuer.points, valuer.posts
    points.numbers.stamp = posts.numbers.stamp = points.numbers.stamp + 1
    points.count = points.waiting = posts.count = 0


@inline
def _has_room(valuer: Valuer) -> bool:
    """For one more post-decision state."""
    points, posts, most = valuer.points, valuer.posts, len(valuer.listed.costs)
    return (
        points.count + most <= len(points.outputs)
        and posts.count < len(posts.costs)
        and posts.firsts[posts.count] + most <= len(posts.nexts)
    )


@kernel
def _add_post(valuer: Valuer, post: Floats) -> None:
    """Neighbours in the list that lead to one state become one term."""
    listed, posts, points = valuer.listed, valuer.posts, valuer.points
    list_outcomes(valuer.ahead, post, listed)
    term, cost, last = np.uint64(posts.firsts[posts.count]), 0.0, 0.0
    for at in range(listed.count):
        chance = listed.probabilities[at]
        cost += chance * listed.costs[at]
        if chance > 0 and not listed.ended[at]:
            place, key = find(points.numbers, listed.states[at])
            if key != last:
                posts.nexts[term] = number_of(points, listed.states[at], place, key)
                posts.chances[term], last = 0.0, key
                term += np.uint64(1)
            posts.chances[term - np.uint64(1)] += chance
    posts.costs[posts.count], posts.versions[posts.count] = cost, 0
    posts.count += 1
    posts.firsts[posts.count] = term
    valuer.outcomes += listed.count


@inline
def _ask_ahead(valuer: Valuer, post: Floats, place: int, key: float) -> int:
    posts = valuer.posts
    known = posts.numbers.rows[np.uint64(place)]
    if known[0] != key:
        _add_post(valuer, post)
        known[0], known[1] = key, posts.count - 1
    number = int(known[1])
    if posts.versions[number] != valuer.points.version:
        for following in posts.nexts[posts.firsts[number] : posts.firsts[number + 1]]:
            ask_for(valuer.points, following)
    return number


@inline
def _point_value(valuer: Valuer, number: int) -> float:
    return valuer.offset + valuer.unit * np.float64(valuer.points.outputs[np.uint64(number)])


@inline
def _post_value(valuer: Valuer, number: int) -> float:
    posts = valuer.posts
    if posts.versions[number] != valuer.points.version:
        terms, later = slice(posts.firsts[number], posts.firsts[number + 1]), 0.0
        chances, nexts = posts.chances[terms], posts.nexts[terms]
        for at in range(len(nexts)):
            later += chances[at] * _point_value(valuer, nexts[at])
        posts.values[number] = posts.costs[number] + valuer.discount * later
        posts.versions[number] = valuer.points.version
        valuer.terms += len(nexts)
    return posts.values[number]


@kernel
def value_menu(valuer: Valuer) -> None:
    menu, ahead, done, asked = valuer.menu, present(valuer.ahead), 0, 0
    cache, slot = valuer.posts.numbers if ahead else valuer.points.numbers, menu.action_slot
    row, word, row_word = -1, np.uint64(0), np.uint64(0)
    while done < menu.count:
        if not _has_room(valuer):
            _forget_points(valuer)
        while asked < menu.count and _has_room(valuer):
            post = menu.posts[np.uint64(load_one(menu.row_of, asked))]
            if load_one(menu.row_of, asked) != row:  # hashed once, without its action
                row = load_one(menu.row_of, asked)
                if slot >= 0:
                    post[slot] = 0.0
                word = row_word = word_of(cache, post)
            if slot >= 0:
                post[slot] = action = load_one(menu.actions, asked)
                word = row_word + word_part(cache, slot, action)
            place, key = locate(cache, word)
            valuer.numbers[np.uint64(asked)] = (
                _ask_ahead(valuer, post, place, key)
                if ahead
                else ask(valuer.points, post, place, key)
            )
            asked += 1
        evaluate(valuer.points)
        for index in range(done, asked):
            number = valuer.numbers[index]
            value = _post_value(valuer, number) if ahead else _point_value(valuer, number)
            valuer.values[index] = value
        done = asked
    valuer.scored += menu.count


@kernel
def value_of_point(valuer: Valuer, point: Floats) -> float:
    if not _has_room(valuer):
        _forget_points(valuer)
    number = ask(valuer.points, point, *find(valuer.points.numbers, point))
    evaluate(valuer.points)
    return _point_value(valuer, number)


@kernel
def value_of_post(valuer: Valuer, post: Floats) -> float:
    clear(valuer.menu)
    copy(post, add(valuer.menu, post[valuer.menu.action_slot], 0.0))
    valuer.menu_key = 0.0
    value_menu(valuer)
    return valuer.values[0]


@kernel
def value_posts(valuer: Valuer, posts: Floats2, values: Floats) -> None:
    for row in range(len(posts)):
        values[row] = value_of_post(valuer, posts[row])


@kernel
def score_state(valuer: Valuer, state: Floats, key: float) -> None:
    """Leave the state's candidates on the menu with their scores, and the best one taken."""
    menu = valuer.menu
    if valuer.menu_key != key:
        valuer.stage = CANDIDATES
        list_on(valuer.candidates, state, menu)
        valuer.stage = SCORING
        value_menu(valuer)
        start_scores(menu, 1.0)
        for index in range(menu.count):
            menu.scores[index] += valuer.values[index]
        take(menu, least_finite_score(menu, 0.0)[0])
        valuer.menu_key = key
        valuer.menus += 1


@inline
def decide(valuer: Valuer, state: Floats) -> int:
    """The place of the state's best candidate among the known decisions."""
    place, key = find(valuer.decisions, state)
    known, menu = valuer.decisions.rows[place], valuer.menu
    if known[0] != key:
        score_state(valuer, state, key)
        known[0], known[SCORE] = key, menu.scores[menu.chosen]
        known[_COST], known[_ACTION] = menu.cost, menu.action
        copy(menu.post, known[POST:])
        rest = known[POST + len(menu.post) :]
        copy(menu.vectors[menu.row_of[menu.chosen]], rest)
        copy(menu.parts[menu.chosen], rest[menu.vectors.shape[1] :])
    return place


@inline
def cost_of(valuer: Valuer, place: int) -> float:
    return valuer.decisions.rows[place, _COST]


@kernel
def candidates(valuer: Valuer, state: Floats, menu: Menu) -> None:
    """List the best candidate alone."""
    known = valuer.decisions.rows[decide(valuer, state)]
    vector, parts = POST + len(menu.post), len(known) - menu.parts.shape[1]
    copy(known[POST:vector], add(menu, known[_ACTION], known[_COST]))
    copy(known[vector:parts], menu.vectors[0])
    copy(known[parts:], menu.parts[0])
