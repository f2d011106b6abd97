"""The candidates of one decision, as a model lists them."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, overload_method

from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Ints, constant, fill, sum_of, zeros
from fastndp_kernels.lowlevel.compiler import inline, inline_view
from fastndp_kernels.lowlevel.intrinsics import as_sequence
from fastndp_kernels.lowlevel.simd import (
    copy,
    count_of,
    least,
    load,
    load_one,
    maximum,
    minimum,
    splat,
    store,
    total,
    where,
)
from fastndp_kernels.lowlevel.structs import Struct, StructType

LANES = 8  # the candidates' arrays have this much to spare, so whole vectors always fit
_HUGE = 1e308


class ModelError(ValueError):
    """A model's function broke the rules of the interface."""


class MenuType(StructType):
    pass


class Menu(Struct, type_class=MenuType):
    """Candidates in rows. Those of one row differ only at `action_slot`, which holds the action.

    Feature maps do most of their work once a row, which is where their speed comes from.
    """

    posts: Floats2  # a post-decision state a row
    firsts: Ints  # row r has candidates firsts[r] to firsts[r + 1] - 1
    row_of: Ints
    actions: Floats
    vectors: Floats2  # each row's action, if actions are vectors; else 0 wide
    costs: Floats
    parts: Floats2  # of each cost, if the model names any; else 0 wide
    scores: Floats
    lanes: Floats  # 0, 1, 2, ...
    capacity: int
    width: int  # of the part of a post-decision state that a user's function sees
    action_slot: int  # -1 if the model has none
    post: Floats  # the candidate taken, with its action and immediate cost
    action: float = 0.0
    cost: float = 0.0
    chosen: int = 0
    rows: int = 0
    count: int = 0


def new_menu(
    post_size: int,
    rows: int,
    candidates: int,
    action_slot: int,
    action_size: int,
    parts: int,
    width: int,
) -> Menu:
    return Menu(
        posts=zeros((rows, post_size)),
        firsts=zeros(rows + 1, np.int64),
        row_of=zeros(candidates + LANES, np.int64),
        actions=zeros(candidates + LANES),
        vectors=zeros((rows, action_size if action_size > 1 else 0)),
        costs=zeros(candidates + LANES),
        parts=zeros((candidates + 1, parts)),
        scores=zeros(candidates + LANES),
        lanes=constant(np.arange(LANES)),
        capacity=candidates,
        width=width,
        action_slot=action_slot,
        post=zeros(post_size),
    )


@inline
def _append(menu: Menu, action: float, cost: float) -> None:
    count, rows = np.uint64(menu.count), np.uint64(menu.rows)
    if count >= np.uint64(menu.capacity):
        raise ModelError("candidates() listed more than max_candidates candidates")
    menu.row_of[count] = menu.rows - 1
    menu.actions[count] = action
    menu.costs[count] = cost
    menu.count = menu.firsts[rows] = int(np.int64(count)) + 1


@inline_view
def add(menu: Menu, action: float, cost: float) -> Floats:
    """List a candidate. Returns its post-decision state, for the caller to fill in."""
    row = menu.rows
    if row >= len(menu.posts):
        raise ModelError("candidates() listed more than max_candidates candidates")
    menu.rows = row + 1
    _append(menu, action, cost)
    return menu.posts[np.uint64(row)]


@inline
def vary(menu: Menu, action: float, cost: float) -> None:
    """List a candidate like the last one, but with `action` at the action slot."""
    if menu.rows == 0 or menu.action_slot < 0:
        raise ModelError("menu.vary needs an action_slot, and a menu.add before it")
    _append(menu, action, cost)


@inline
def vary_rising(menu: Menu, levels: Floats, shift: float, limit: float) -> None:
    """`vary`, at no cost, for each min(level + shift, limit) that is above the last action.

    The levels rise, and end in LANES infinities. Which are listed cannot be predicted, so they are
    counted without a branch.
    """
    count, size = menu.count, len(levels) - LANES
    if count + size > menu.capacity:
        raise ModelError("candidates() listed more than max_candidates candidates")
    floor, first, below = load_one(menu.actions, count - 1), 0, 0
    for at in range(0, size, LANES):
        actions = load(levels, at, LANES) + shift
        first += LANES - count_of(actions > floor)
        below += count_of(actions < limit)
    for at in range(0, size, LANES):
        actions = load(levels, min(first + at, size), LANES) + shift
        store(menu.actions, count + at, minimum(actions, limit))
        store(menu.row_of, count + at, splat(menu.rows - 1, LANES))
        store(menu.costs, count + at, splat(0.0, LANES))
    listed = (min(below + 1, size) - first) * (limit > floor)
    menu.count = menu.firsts[menu.rows] = count + listed


@inline
def start_scores(menu: Menu, cost_weight: float) -> None:
    for at in range(0, menu.count, LANES):
        store(menu.scores, at, cost_weight * load(menu.costs, at, LANES))


@inline
def least_score(menu: Menu, margin: float) -> tuple[int, float, bool]:
    """The first index of the least score; that score, or NaN if any is not finite; and
    whether another is within `margin` of it.
    """
    scores = menu.scores
    lowest = second = splat(np.inf, 4)
    best = check = splat(0.0, 4)
    for at in range(0, menu.count, 4):
        indices = load(menu.lanes, 0, 4) + at
        listed = indices < menu.count
        score = where(listed, load(scores, at, 4), splat(_HUGE, 4))
        check += score * 0.0
        best = where(score < lowest, indices, best)
        second = minimum(second, maximum(score, lowest))
        lowest = minimum(score, lowest)
    smallest = least(lowest)
    first = least(where(lowest > smallest, np.inf, best))
    runner_up = least(
        minimum(second, where(best > first, lowest, where(best < first, lowest, second)))
    )
    return int(first), smallest + total(check), runner_up - smallest < margin


def record_cost(cost: Any, parts: Floats) -> float:
    """The total of a user's cost, which is a number or has one for each named part.

    It fills `parts`, whose last place takes a cost that is given as one number.
    """
    raise NotImplementedError("for compiled code only")


@overload(record_cost, strict=False)
def _record_cost(cost: Any, parts: Any) -> Any:
    def whole(cost: Any, parts: Floats) -> float:
        if len(parts):
            fill(parts, 0.0)
            parts[-1] = cost
        return float(cost)

    def in_parts(cost: Any, parts: Floats) -> float:
        given = as_sequence(cost)
        if len(given) != len(parts) - 1:
            raise ModelError("a cost must be one number, or one for each of cost_parts")
        for index in range(len(given)):
            parts[index] = given[index]
        parts[-1] = 0.0
        return sum_of(parts)

    return whole if isinstance(cost, types.Number | types.Boolean) else in_parts


@overload_method(MenuType, "add", strict=False)
def _add_method(menu: Any, action: Any, cost: Any = 0.0) -> Any:
    def add_action(menu: Menu, action: Any, cost: Any = 0.0) -> Floats:
        numbers, vectors = as_sequence(action), menu.vectors
        if len(numbers) != max(vectors.shape[1], 1):
            raise ModelError("menu.add needs an action of action_size numbers")
        total = record_cost(cost, menu.parts[np.uint64(menu.count)])
        post = add(menu, float(numbers[0]), total)
        for index in range(vectors.shape[1]):
            vectors[menu.rows - 1, index] = numbers[index]
        return post[: menu.width]

    return add_action


@overload_method(MenuType, "vary", strict=False)
def _vary_method(menu: Any, action: Any, cost: Any = 0.0) -> Any:
    return lambda menu, action, cost=0.0: vary(
        menu, float(action), record_cost(cost, menu.parts[np.uint64(menu.count)])
    )


@overload_method(MenuType, "candidate", strict=False)
def _candidate_method(menu: Any, index: Any) -> Any:
    def candidate(menu: Menu, index: int) -> Floats:
        if not 0 <= index < menu.count:
            raise ModelError("menu.candidate needs an index below menu.count")
        take(menu, index)
        return menu.post[: menu.width]

    return candidate


@inline
def clear(menu: Menu) -> None:
    menu.rows = menu.count = 0


@inline
def take(menu: Menu, index: int) -> None:
    """Make a candidate the chosen one."""
    menu.chosen, menu.action, menu.cost = index, menu.actions[index], menu.costs[index]
    copy(menu.posts[menu.row_of[index]], menu.post)
    if menu.action_slot >= 0:
        menu.post[menu.action_slot] = menu.action


@inline
def keep_only(menu: Menu, index: int) -> None:
    take(menu, index)
    copy(menu.vectors[menu.row_of[index]], menu.vectors[0])
    copy(menu.parts[index], menu.parts[0])
    clear(menu)
    copy(menu.post, add(menu, menu.action, menu.cost))


@inline
def write_action(menu: Menu, index: int, action: Floats) -> None:
    """A candidate's action, as one number or several."""
    action[0] = menu.actions[index]
    copy(menu.vectors[menu.row_of[index]], action)
