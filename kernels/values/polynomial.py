"""All monomials of the standardised coordinates, up to a degree, but for the constant.

They are ordered by the power of the action, so a row of the menu is a polynomial in the action.
"""

import numpy as np

from fastndp_kernels.engine.menu import Menu
from fastndp_kernels.lowlevel.arrays import Floats, Ints, dot
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.structs import Struct

MAX_DEGREE = 4


class Polynomial(Struct):
    origin: Floats
    scale: Floats
    action_slot: int
    parents: (
        Ints  # monomial m is monomial parents[m] times coordinate factors[m]; 0 is the constant
    )
    factors: Ints
    widths: Ints  # the action's power p multiplies the first widths[p] of those monomials
    standard: Floats  # scratch
    monomials: Floats  # scratch
    coefficients: Floats  # scratch


@inline
def _expand(basis: Polynomial, post: Floats, count: int) -> None:
    """The first `count` monomials of the coordinates other than the action."""
    standard, monomials = basis.standard, basis.monomials
    for j in range(len(standard)):
        standard[j] = (post[j] - basis.origin[j]) * basis.scale[j]
    monomials[0] = 1.0
    for m in range(1, count):
        monomials[m] = (
            monomials[np.uint64(basis.parents[m])] * standard[np.uint64(basis.factors[m])]
        )


@kernel
def encode(basis: Polynomial, post: Floats, phi: Floats) -> None:
    _expand(basis, post, basis.widths[0])
    first, power = 0, 1.0
    for p in range(len(basis.widths)):
        source, target = basis.monomials[int(p == 0) : basis.widths[p]], phi[first:]
        for m in range(len(source)):
            target[m] = power * source[m]
        first += len(source)
        power *= basis.standard[basis.action_slot]


@inline
def score_row(basis: Polynomial, point: Floats, menu: Menu, row: int, weights: Floats) -> None:
    widths, terms, slot = basis.widths, basis.coefficients, basis.action_slot
    # With one row, the terms without the action are the same for every candidate.
    lowest = int(menu.rows == 1 and len(widths) > 1)
    _expand(basis, point, widths[lowest])
    terms[0] = 0.0 if lowest else dot(basis.monomials[1 : widths[0]], weights)
    first = widths[0] - 1
    for p in range(1, len(widths)):
        terms[p] = dot(basis.monomials[: widths[p]], weights[first:])
        first += widths[p]
    # Terms above the degree are 0, so this loop needs no inner one.
    c0, c1, c2, c3, c4 = terms[0], terms[1], terms[2], terms[3], terms[MAX_DEGREE]
    origin, scale = basis.origin[slot], basis.scale[slot]
    actions = menu.actions[menu.firsts[row] : menu.firsts[row + 1]]
    scores = menu.scores[menu.firsts[row] :]
    for index in range(len(actions)):
        x = (actions[index] - origin) * scale
        scores[index] += c0 + x * (c1 + x * (c2 + x * (c3 + x * c4)))


@kernel
def score(basis: Polynomial, menu: Menu, weights: Floats) -> float:
    for row in range(menu.rows):
        score_row(basis, menu.posts[row], menu, row, weights)
    return 0.0
