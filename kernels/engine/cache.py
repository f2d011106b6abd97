"""A fixed table that remembers a row of numbers for each recent point, by its 64-bit hash."""

import numpy as np

from fastndp_kernels.engine.streams import subkey
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Ints, constant, zeros
from fastndp_kernels.lowlevel.compiler import inline
from fastndp_kernels.lowlevel.simd import load_one
from fastndp_kernels.lowlevel.structs import Struct


class Cache(Struct):
    rows: Floats2  # 2^n of them, each a key and then its numbers
    salts: Ints
    stamp: int = 0  # changing it forgets everything


def new_cache(point_size: int, width: int, numbers: int = 2**17) -> Cache:
    """It holds about so many numbers, `width` of them for each point."""
    salts = np.random.default_rng(0).integers(2**63, size=point_size) | 1
    rows = zeros((2 ** (numbers // (2 + 2 * width)).bit_length(), 1 + width))
    return Cache(rows=rows, salts=constant(salts, np.int64))


@inline
def word_part(cache: Cache, j: int, number: float) -> np.uint64:
    """What coordinate j adds to a point's word: nothing, if it is 0."""
    bits = np.float64(number).view(np.uint64)
    # Whole numbers differ only in their top bits, which a product alone would lose.
    return (bits ^ (bits >> np.uint64(44))) * np.uint64(load_one(cache.salts, j))


@inline
def word_of(cache: Cache, point: Floats) -> np.uint64:
    word = np.uint64(0)
    for j in range(len(point)):
        word += word_part(cache, j, point[j])
    return word


@inline
def locate(cache: Cache, word: np.uint64) -> tuple[int, float]:
    """The point's place, and the key that the row there starts with if it is this point's."""
    key = subkey(int(np.int64(word)), cache.stamp)
    return key & (len(cache.rows) - 1), (key >> 12) + 0.5


@inline
def find(cache: Cache, point: Floats) -> tuple[int, float]:
    return locate(cache, word_of(cache, point))
