"""The most arithmetic that one core can do: independent multiply-adds, all in registers."""

import platform
from typing import Any

from fastndp_kernels.lowlevel.arrays import Floats, Singles
from fastndp_kernels.lowlevel.compiler import VECTOR_BITS, inline, kernel
from fastndp_kernels.lowlevel.simd import load, store

_REGISTERS = 16 if platform.machine().lower() in ("x86_64", "amd64") and VECTOR_BITS < 512 else 32

# Three chains, each a quarter of the registers, hide the latency and leave room for the constants.
CHAINS = 3
DOUBLE_LANES = _REGISTERS // 4 * VECTOR_BITS // 64
SINGLE_LANES = 2 * DOUBLE_LANES


@inline
def _multiply_add(values: Any, a: Any, b: Any, c: Any, lanes: int, rounds: int) -> None:
    for _ in range(rounds):
        a, b, c = a * 0.75 + 0.25, b * 0.75 + 0.25, c * 0.75 + 0.25
    store(values, 0, a)
    store(values, lanes, b)
    store(values, 2 * lanes, c)


@kernel
def doubles(values: Floats, rounds: int) -> None:
    """x = 0.75 x + 0.25 so many times, for each of CHAINS × DOUBLE_LANES values."""
    n = DOUBLE_LANES
    _multiply_add(values, load(values, 0, n), load(values, n, n), load(values, 2 * n, n), n, rounds)


@kernel
def singles(values: Singles, rounds: int) -> None:
    """Likewise, for CHAINS × SINGLE_LANES values."""
    n = SINGLE_LANES
    _multiply_add(values, load(values, 0, n), load(values, n, n), load(values, 2 * n, n), n, rounds)
