"""Learners that gather sums over a block of transitions and then solve: λ-LSPE and LSTD(λ).

With z the trace, A = Σ z (α phi_next - phi)', b = Σ z cost and B = Σ phi phi'.
"""

import numpy as np

from fastndp_kernels.engine.interfaces import FEATURE_PADDING, Transition
from fastndp_kernels.engine.loop import DivergenceError
from fastndp_kernels.engine.schedule import Schedule, value_at
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Ints, add_scaled
from fastndp_kernels.lowlevel.compiler import VECTOR_BITS, inline, kernel
from fastndp_kernels.lowlevel.intrinsics import call_by_reference as fortran
from fastndp_kernels.lowlevel.lapack import LOWER, NO, YES, Routines
from fastndp_kernels.lowlevel.simd import copy, decayed, load, load_one, splat, store
from fastndp_kernels.lowlevel.structs import Struct

LANES = FEATURE_PADDING
_STRIP = VECTOR_BITS // 32  # two registers
_BLAS_BEYOND = 96  # features; with fewer, its packing of the rows costs more than it gains
_FEW_ROWS = 32  # are then held, so that they stay in the first-level cache
_SPARSE_FROM = 128  # features; with fewer, matrix products win whatever the density
_RELATIVE_RIDGE = 1e-12  # keeps B positive definite in floating point


class Sums(Struct):
    weights: Floats
    size: int  # features, without the padding
    step: Schedule
    decay: float  # αλ
    block: int
    fading: float  # a transition counts (its time / the present time)^fading
    ridge: float  # damps each move of the weights, and leaves the fixed point alone
    lstd: bool
    a: Floats2  # transposed, as LAPACK wants it
    gram: Floats2  # B, in the upper triangle
    b: Floats
    trace: Floats
    traces: Floats2  # rows held for one matrix product
    differences: Floats2
    phis: Floats2
    matrix: Floats2  # scratch
    move: Floats  # scratch
    pivots: Ints  # scratch; like `status`, wide enough for any LAPACK's integers
    status: Ints  # scratch
    nonzero: Ints  # scratch
    lapack: Routines
    held: int = 0
    count: int = 0  # transitions that this learner saw
    inherited: int = 0  # those that were in the sums at its start
    unsolved: int = 0


@inline
def _scale(matrix: Floats2, factor: float) -> None:
    for row in range(len(matrix)):
        for i in range(0, matrix.shape[1], LANES):
            store(matrix[row], i, factor * load(matrix[row], i, LANES))


@inline
def _add_products(sums: Sums, matrix: Floats2, down: Floats2, along: Floats2, upper: bool) -> None:
    """matrix[i, j] += Σ down[k, i] along[k, j], over the rows held, four rows i at a time."""
    stride = len(sums.b)
    for j in range(0, sums.size, _STRIP):
        for i in range(0, min(sums.size, j + _STRIP) if upper else sums.size, 4):
            a = b = c = d = splat(0.0, _STRIP)
            for at in range(0, sums.held * stride, stride):
                line = load(along, at + j, _STRIP)
                a += load_one(down, at + i) * line
                b += load_one(down, at + i + 1) * line
                c += load_one(down, at + i + 2) * line
                d += load_one(down, at + i + 3) * line
            at = i * stride + j
            for products in (a, b, c, d):
                store(matrix, at, load(matrix, at, _STRIP) + products)
                at += stride


@kernel
def flush(sums: Sums) -> None:
    size, stride, held = sums.size, len(sums.b), sums.held
    if size <= _BLAS_BEYOND:
        _add_products(sums, sums.a, sums.differences, sums.traces, False)
        _add_products(sums, sums.gram, sums.phis, sums.phis, True)
    elif held:
        gemm, syrk = sums.lapack.dgemm, sums.lapack.dsyrk
        z, d, phis = sums.traces, sums.differences, sums.phis
        fortran(gemm, NO, YES, size, size, held, 1.0, z, stride, d, stride, 1.0, sums.a, stride)
        fortran(syrk, LOWER, NO, size, held, 1.0, phis, stride, 1.0, sums.gram, stride)
    sums.held = 0


@kernel
def solve(sums: Sums) -> None:
    """w += step * M⁻¹ (A w + b), where M is B for λ-LSPE and -A for LSTD."""
    flush(sums)
    size, stride, matrix, move = sums.size, len(sums.b), sums.matrix, sums.move
    copy(sums.b, move)
    for j in range(size):
        add_scaled(move, sums.weights[j], sums.a[j])
        copy(sums.a[j] if sums.lstd else sums.gram[j], matrix[j])
        damping = sums.ridge + _RELATIVE_RIDGE * sums.gram[j, j]
        matrix[j, j] += -damping if sums.lstd else damping
    status, step = sums.status, value_at(sums.step, sums.count)
    status[0] = 0
    if sums.lstd:
        fortran(sums.lapack.dgesv, size, 1, matrix, stride, sums.pivots, move, stride, status)
    else:
        fortran(sums.lapack.dposv, LOWER, size, 1, matrix, stride, move, stride, status)
    unsolved, sums.unsolved = sums.unsolved, 0
    if status[0]:
        raise DivergenceError("the least-squares system is singular or not finite")
    add_scaled(sums.weights, -step if sums.lstd else step, move)
    if sums.fading:
        time = sums.inherited + sums.count
        _fade(sums, (time / (time + unsolved)) ** sums.fading)


@inline
def _fade(sums: Sums, factor: float) -> None:
    _scale(sums.a, factor)
    _scale(sums.gram, factor)
    for i in range(len(sums.b)):
        sums.b[i] *= factor


@inline
def _add_sparse(sums: Sums, phi: Floats, difference: Floats) -> bool:
    """Add a transition that has few nonzero features, row by row. False if it has many."""
    nonzero, count = sums.nonzero, 0
    for j in range(sums.size):
        nonzero[np.uint64(count)] = j
        count += (phi[j] != 0) | (difference[j] != 0)
    if 8 * count > sums.size:
        return False
    for first in range(count):
        j = nonzero[first]
        if difference[j] != 0:
            add_scaled(sums.a[j], difference[j], sums.trace)
        if phi[j] != 0:
            for k in nonzero[first:count]:
                sums.gram[j, k] += phi[j] * phi[k]
    return True


@kernel
def gather(
    sums: Sums, phi: Floats, cost: float, discount: float, phi_next: Floats, decay: float
) -> None:
    at = sums.held * len(sums.b)
    for i in range(0, len(sums.b), LANES):
        now = load(phi, i, LANES)
        trace = decayed(load(sums.trace, i, LANES), decay) + now
        store(sums.trace, i, trace)
        store(sums.b, i, load(sums.b, i, LANES) + trace * cost)
        store(sums.traces, at + i, trace)
        store(sums.phis, at + i, now)
        store(sums.differences, at + i, discount * load(phi_next, i, LANES) - now)
    if sums.size < _SPARSE_FROM or not _add_sparse(sums, phi, sums.differences[sums.held]):
        sums.held += 1
    sums.count += 1
    sums.unsolved += 1
    if sums.unsolved == sums.block:
        solve(sums)
    elif sums.held >= (_FEW_ROWS if sums.size <= _BLAS_BEYOND else len(sums.phis)):
        flush(sums)


@kernel
def update(sums: Sums, transition: Transition) -> None:
    decay = 0.0 if transition.first else sums.decay
    gather(sums, transition.phi, transition.cost, transition.discount, transition.phi_next, decay)


@kernel
def catch_up(sums: Sums, forget: bool) -> None:
    if sums.unsolved:
        solve(sums)
    if forget:
        _fade(sums, 0.0)
        sums.count = sums.inherited = 0
