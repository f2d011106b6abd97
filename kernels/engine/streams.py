"""Counter-based random numbers (SplitMix64; Steele, Lea and Flood, 2014).

The loop re-keys a stream every day from (seed, path, day). A day's first draws are therefore
the same under every policy, however many numbers earlier days used.
"""

import math
from typing import Any

import numpy as np

from fastndp_kernels.lowlevel.arrays import Floats, Ints32, constant
from fastndp_kernels.lowlevel.compiler import inline
from fastndp_kernels.lowlevel.simd import load_one
from fastndp_kernels.lowlevel.structs import Struct, StructType

_GAMMA = np.uint64(0x9E3779B97F4A7C15)


class StreamType(StructType):
    pass


class Stream(Struct, type_class=StreamType):
    """The `rng` that a model's functions receive. `draws` gives it its methods."""

    state: int = 0
    path: int = 0  # its number, by which a model that replays records picks one


@inline
def _mix(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inline
def subkey(key: int, index: int) -> int:
    """The key of the `index`th independent stream under `key`."""
    return int(np.int64(_mix(np.uint64(key) ^ _mix(np.uint64(index) * _GAMMA + _GAMMA))))


@inline
def _next_bits(rng: Stream) -> int:
    """53 random bits."""
    state = np.uint64(rng.state) + _GAMMA
    rng.state = int(np.int64(state))
    return int(np.int64(_mix(state) >> np.uint64(11)))


@inline
def uniform(rng: Stream) -> float:
    """Uniform on [0, 1)."""
    return _next_bits(rng) * 2.0**-53


@inline
def integers(rng: Stream, count: int) -> int:
    """Uniform on 0, 1, ..., count - 1."""
    return int(uniform(rng) * count)


@inline
def normal(rng: Stream) -> float:
    """Standard normal, from two draws (Box and Muller)."""
    return math.sqrt(-2 * math.log(1 - uniform(rng))) * math.cos(2 * math.pi * uniform(rng))


@inline
def jitter(rng: Stream) -> float:
    """Bell-shaped noise of mean 0 and variance 1, at a tenth of a normal draw's price."""
    return (uniform(rng) + uniform(rng) + uniform(rng) - 1.5) * 2


class GuideTable(Struct):
    """Distributions on 0, 1, 2, ..., sampled by inversion with a guide table (Chen and Asau)."""

    probabilities: Floats
    cumulative: Floats
    guide: Ints32  # a bucket's only value, or the complement of its first if it has several
    values: int
    bucket_bits: int


def guide_table(probabilities: Any, bucket_bits: int = 11) -> GuideTable:
    """One distribution, or one a row."""
    cumulative = np.cumsum(np.atleast_2d(probabilities), axis=1)
    cumulative /= cumulative[:, -1:]
    edges = np.linspace(0, 1, 2**bucket_bits + 1)
    firsts = np.array([np.searchsorted(row, edges, side="right") for row in cumulative])
    guide = np.where(firsts[:, 1:] == firsts[:, :-1], firsts[:, :-1], ~firsts[:, :-1])
    return GuideTable(
        probabilities=constant(np.ravel(probabilities)),
        cumulative=constant(cumulative.ravel()),
        guide=constant(guide.ravel(), np.int32),
        values=cumulative.shape[1],
        bucket_bits=bucket_bits,
    )


@inline
def draw(rng: Stream, source: GuideTable, row: int) -> int:
    bits = _next_bits(rng)
    bucket = (row << source.bucket_bits) + (bits >> (53 - source.bucket_bits))
    value = np.int64(load_one(source.guide, bucket))
    if value < 0:
        value, level = ~value, bits * 2.0**-53
        while load_one(source.cumulative, row * source.values + value) <= level:
            value += 1
    return int(value)
