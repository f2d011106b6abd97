"""Apply an action that was chosen outside the loop: by a user's policy, or by an agent."""

import math
from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from fastndp_kernels.engine.interfaces import Candidates, Encode, Policy
from fastndp_kernels.engine.loop import choose, list_candidates, list_on
from fastndp_kernels.engine.menu import Menu, ModelError, clear, keep_only, write_action
from fastndp_kernels.lowlevel.arrays import Floats, Ints, all_finite, all_whole, fill
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.intrinsics import call_by_reference
from fastndp_kernels.lowlevel.simd import copy
from fastndp_kernels.lowlevel.structs import Closure, Struct, call, present, signature

Mask = Annotated[NDArray[np.int8], types.int8[::1]]
# act(state, action, menu) -> whether the action is feasible; it lists it, or the nearest that is
Act = Annotated[Closure, signature(Floats, Floats, Menu, returns=bool)]
# allow(state, menu, mask): it sets the ones of a mask of zeros, and may use the menu
Allow = Annotated[Closure | None, signature(Floats, Menu, Mask)]
# decide(observation, action)
Decide = Annotated[Closure | None, signature(Floats, Floats)]

FEASIBLE, REPLACED, REFUSED = range(3)
CLOSE = 1e-6  # an action that went through single precision is still the same


class CallbackError(Exception):
    """Python was called from a kernel, and has kept the real error."""


class ActionRule(Struct):
    """How a model takes actions, and shows states, in their public layouts."""

    act: Act
    low: Floats  # of each number of an action
    high: Floats
    allow: Allow = None
    observe: Encode = None  # None if the kernels' states are the public ones
    whole: bool = True
    by_label: bool = False  # `act` is safe with any numbers, and a listed action needs no range


@inline
def observe(rule: ActionRule, state: Floats, observation: Floats) -> None:
    if present(rule.observe):
        call(rule.observe, state, observation)
    else:
        copy(state, observation)


@kernel
def apply(rule: ActionRule, state: Floats, action: Floats, menu: Menu) -> int:
    """Leave one candidate on the menu, unless the action is outside the model's range."""
    within = True
    for index in range(len(action)):
        number = action[index]
        within &= rule.low[index] <= number <= rule.high[index]
        within &= number == np.rint(number) or not rule.whole
    if not (all_finite(action) and (within or rule.by_label)):
        return REFUSED
    clear(menu)
    if call(rule.act, state, action, menu):
        return FEASIBLE
    return REPLACED if within else REFUSED


class Labelled(Struct):
    """For any model: an action is the label of one of its candidates."""

    candidates: Candidates
    preferred: Annotated[Closure | None, signature(Floats, Menu)]  # a baseline, to look at first
    low: Floats  # the label at the mask's first place
    sizes: Ints
    label: Floats  # scratch


@inline
def _distance(listed: Labelled, menu: Menu, index: int, action: Floats) -> float:
    write_action(menu, index, listed.label)
    distance = 0.0
    for j in range(len(action)):
        distance += abs(listed.label[j] - action[j]) / max(abs(action[j]), 1e-3)
    return distance


@inline
def _require_alike(menu: Menu, index: int, other: int) -> None:
    same = menu.costs[index] == menu.costs[other]
    for j in range(len(menu.post)):
        here, there = menu.posts[menu.row_of[index], j], menu.posts[menu.row_of[other], j]
        same &= j == menu.action_slot or here == there
    if not same:
        raise ModelError("candidates() listed one action twice, with different effects")


@kernel
def act_by_label(listed: Labelled, state: Floats, action: Floats, menu: Menu) -> bool:
    if present(listed.preferred):
        list_on(listed.preferred, state, menu)
        if _distance(listed, menu, 0, action) == 0:
            return True
    list_on(listed.candidates, state, menu)
    best, nearest = 0, math.inf
    for index in range(menu.count):
        distance = _distance(listed, menu, index, action)
        if distance == nearest == 0:
            _require_alike(menu, index, best)
        if distance < nearest:
            best, nearest = index, distance
    keep_only(menu, best)
    # Large whole labels differ by less than the tolerance, and are never rounded.
    return nearest == 0 or (nearest <= CLOSE and not all_whole(action))


@kernel
def allow_labels(listed: Labelled, state: Floats, menu: Menu, mask: Mask) -> None:
    list_on(listed.candidates, state, menu)
    for index in range(menu.count):
        write_action(menu, index, listed.label)
        place, within = 0, all_whole(listed.label)
        for j in range(len(listed.sizes)):
            offset = listed.label[j] - listed.low[j]
            within &= 0 <= offset < listed.sizes[j]
            place = place * listed.sizes[j] + int(offset)
        if not within:
            raise ModelError(
                "candidates() listed an action outside the action space: declare action_bounds"
            )
        mask[place] = 1


@kernel
def act_by_place(listed: Labelled, state: Floats, action: Floats, menu: Menu) -> bool:
    list_on(listed.candidates, state, menu)
    count = menu.count
    keep_only(menu, min(int(action[0]), count - 1))
    return action[0] < count


@kernel
def allow_places(listed: Labelled, state: Floats, menu: Menu, mask: Mask) -> None:
    list_on(listed.candidates, state, menu)
    fill(mask[: menu.count], 1)


class Follower(Struct):
    """A policy that takes whatever action `decide` gives, or else finds in `action`."""

    rule: ActionRule
    decide: Decide
    observation: Floats
    action: Floats
    # The address of a Python function, which words the error. With a default it is a variable, so
    # fused code serves for any.
    refuse: int = 0


@kernel
def follow(follower: Follower, state: Floats, menu: Menu) -> None:
    if present(follower.decide):
        observe(follower.rule, state, follower.observation)
        call(follower.decide, follower.observation, follower.action)
    if apply(follower.rule, state, follower.action, menu) != FEASIBLE:
        observe(follower.rule, state, follower.observation)
        call_by_reference(follower.refuse, follower.observation, follower.action)
        raise CallbackError


class InPython(Struct):
    failed: Ints
    address: int = 0


@kernel
def ask_python(python: InPython, observation: Floats, action: Floats) -> None:
    call_by_reference(python.address, observation, action, python.failed)
    if python.failed[0]:
        raise CallbackError


@kernel
def ask_policy(policy: Policy, state: Floats, action: Floats) -> None:
    list_candidates(policy, state)
    choose(policy)
    write_action(policy.menu, policy.menu.chosen, action)
