"""Feature maps made from functions, from summaries and from each other."""

from fastndp_kernels.engine.interfaces import Encode, Features
from fastndp_kernels.engine.menu import Menu, add, clear, take, vary
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, dot, fill
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.structs import Struct, call


class Function(Struct):
    """The outputs of a function as features. They start at 0, so it need set only the others."""

    function: Encode
    values: Floats


class Summarised(Struct):
    summary: Encode
    inner: Features
    menu: Menu  # the candidates, summarised


class Pair(Struct):
    first: Features
    second: Features
    split: int


@inline
def _apply(function: Encode, post: Floats, out: Floats) -> None:
    fill(out, 0.0)
    call(function, post, out)


@kernel
def encode_function(basis: Function, post: Floats, phi: Floats) -> None:
    _apply(basis.function, post, phi[: len(basis.values)])


@kernel
def score_function(basis: Function, menu: Menu, weights: Floats) -> float:
    for index in range(menu.count):
        take(menu, index)
        _apply(basis.function, menu.post, basis.values)
        menu.scores[index] += dot(basis.values, weights)
    return 0.0


@kernel
def encode_summarised(basis: Summarised, post: Floats, phi: Floats) -> None:
    _apply(basis.summary, post, basis.menu.post)
    call(basis.inner.encode, basis.menu.post, phi)


@kernel
def score_summarised(basis: Summarised, menu: Menu, weights: Floats) -> float:
    inner = basis.menu
    clear(inner)
    for index in range(menu.count):
        if inner.action_slot >= 0 and index > menu.firsts[menu.row_of[index]]:
            vary(inner, menu.actions[index], 0.0)
        else:
            take(menu, index)
            _apply(basis.summary, menu.post, add(inner, menu.action, 0.0))
        inner.scores[index] = menu.scores[index]
    error = call(basis.inner.score, inner, weights)
    for index in range(menu.count):
        menu.scores[index] = inner.scores[index]
    return error


@kernel
def encode_pair(pair: Pair, post: Floats, phi: Floats) -> None:
    call(pair.first.encode, post, phi)
    call(pair.second.encode, post, phi[pair.split :])


@kernel
def score_pair(pair: Pair, menu: Menu, weights: Floats) -> float:
    error = call(pair.first.score, menu, weights)
    return error + call(pair.second.score, menu, weights[pair.split :])


@kernel
def apply_to_rows(basis: Function, posts: Floats2, results: Floats2) -> None:
    for row in range(len(posts)):
        call(basis.function, posts[row], results[row])
