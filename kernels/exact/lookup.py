"""A policy that looks its choice up."""

from fastndp_kernels.engine.interfaces import Candidates
from fastndp_kernels.engine.menu import Menu, ModelError, clear, keep_only
from fastndp_kernels.exact.points import Locate
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Ints, Ints32
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.structs import Struct, call


class UnsolvedError(ModelError):
    """The solution has no choice for a state."""


class Lookup(Struct):
    candidates: Candidates
    locate: Locate
    choices: Ints32
    by_action: bool  # whether a choice is the action itself, or else its place on the menu


@inline
def _choice(lookup: Lookup, state: Floats, menu: Menu) -> int:
    """The place of the choice on the menu, which this fills; -1 if it is not known."""
    clear(menu)
    call(lookup.candidates, state, menu)
    if menu.count == 1:
        return 0
    number = call(lookup.locate, state)
    if number < 0:
        return -1
    choice = int(lookup.choices[number])
    if not lookup.by_action:
        return choice if choice < menu.count else -1
    for index in range(menu.count):
        if menu.actions[index] == choice:
            return index
    return -1


@kernel
def chosen_candidate(lookup: Lookup, state: Floats, menu: Menu) -> None:
    index = _choice(lookup, state, menu)
    if index < 0:
        raise UnsolvedError(
            "the exact policy met a state that outcomes() never leads to from the start states "
            "that were solved: step() and outcomes() may disagree, or the start differs"
        )
    keep_only(menu, index)


@kernel
def find_choices(lookup: Lookup, menu: Menu, states: Floats2, places: Ints) -> None:
    for row in range(len(states)):
        places[row] = _choice(lookup, states[row], menu)
