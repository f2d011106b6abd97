"""Between users' states and actions, and the kernels'."""

from typing import Annotated

import numpy as np

from fastndp_kernels.engine.interfaces import Encode, Policy
from fastndp_kernels.engine.loop import choose, list_candidates
from fastndp_kernels.engine.menu import write_action
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Ints, Ints2, all_finite, all_whole
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.simd import copy, load_one
from fastndp_kernels.lowlevel.structs import Closure, Struct, call, present, signature

# to_action(state, post, action): it finds the candidate's label at the start of `action`
ToAction = Annotated[Closure | None, signature(Floats, Floats, Floats)]
REFUSED, WHOLE, FRACTIONAL = range(3)


class Translator(Struct):
    """A state is possible if each span of its numbers has a total within that span's bounds."""

    spans: Ints2  # a row each: the first number, how many, and whether the total must be whole
    low: Floats
    high: Floats
    to_state: Encode = None
    to_action: ToAction = None


class Question(Struct):
    """One state, and the room for its answer."""

    policy: Policy
    translator: Translator
    given: Floats
    state: Floats
    action: Floats


@inline
def _admit(translator: Translator, given: Floats, state: Floats) -> int:
    """The first span that is out of bounds; or -1, once `state` is written."""
    for span in range(len(translator.spans)):
        first, count, whole = translator.spans[span]
        total = given[first]
        for at in range(first + 1, first + count):
            total += load_one(given, at)
        if not translator.low[span] <= total <= translator.high[span]:
            return span
        if whole and total != np.rint(total):
            return span
    if present(translator.to_state):
        call(translator.to_state, given, state)
    else:
        copy(given, state)
    return -1


@kernel
def to_states(translator: Translator, given: Floats2, states: Floats2, faults: Ints) -> None:
    for row in range(len(given)):
        faults[row] = _admit(translator, given[row], states[row])


@kernel
def to_actions(translator: Translator, states: Floats2, posts: Floats2, actions: Floats2) -> None:
    for row in range(len(states) * present(translator.to_action)):
        call(translator.to_action, states[row], posts[row], actions[row])


@kernel
def answer(question: Question) -> int:
    translator, menu, action = question.translator, question.policy.menu, question.action
    if not all_finite(question.given) or _admit(translator, question.given, question.state) >= 0:
        return REFUSED
    list_candidates(question.policy, question.state)
    choose(question.policy)
    write_action(menu, menu.chosen, action)
    if present(translator.to_action):
        call(translator.to_action, question.state, menu.post, action)
    return WHOLE if all_whole(action) else FRACTIONAL
