"""Counter-based random numbers (SplitMix64; Steele, Lea and Flood, 2014).

The loop re-keys a stream every day from (seed, path, day). A day's first draws are therefore
the same under every policy, however many numbers earlier days used.
"""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from numba.extending import overload_method

from fastndp_kernels.lowlevel.arrays import Floats, Ints32, constant
from fastndp_kernels.lowlevel.compiler import inline
from fastndp_kernels.lowlevel.simd import load_one
from fastndp_kernels.lowlevel.structs import Struct, StructType

_GAMMA = np.uint64(0x9E3779B97F4A7C15)


class StreamType(StructType):
    pass


class Stream(Struct, type_class=StreamType):
    """The `rng` that a model's functions receive. The functions below are also its methods."""

    state: int = 0


def _method(function: Callable[..., Any]) -> Any:
    overload_method(StreamType, function.__name__)(wraps(function)(lambda *arguments: function))
    return inline(function)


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


@_method
def uniform(rng: Stream) -> float:
    """Uniform on [0, 1)."""
    return _next_bits(rng) * 2.0**-53


@_method
def integers(rng: Stream, count: int) -> int:
    """Uniform on 0, 1, ..., count - 1."""
    return int(uniform(rng) * count)


@_method
def normal(rng: Stream) -> float:
    """Standard normal, from two draws (Box and Muller)."""
    return math.sqrt(-2 * math.log(1 - uniform(rng))) * math.cos(2 * math.pi * uniform(rng))


@_method
def choice(rng: Stream, probabilities: Floats) -> int:
    """An index drawn with the given probabilities, from one draw."""
    left = uniform(rng)
    for index in range(len(probabilities) - 1):
        left -= probabilities[index]
        if left < 0:
            return index
    return len(probabilities) - 1


@_method
def poisson(rng: Stream, mean: float) -> int:
    """Poisson by inversion, from one draw for each 500 of the mean (e^-mean must not underflow)."""
    if not 0 <= mean <= 1e9:
        raise ValueError("rng.poisson needs a mean from 0 to 1e9")
    count = 0
    while mean > 0:
        part = min(mean, 500.0)
        mean -= part
        probability, value = math.exp(-part), 0
        left = uniform(rng) - probability
        while left >= 0 and probability > 0:
            value += 1
            probability *= part / value
            left -= probability
        count += value
    return count


@inline
def jitter(rng: Stream) -> float:
    """Bell-shaped noise of mean 0 and variance 1, at a tenth of a normal draw's price."""
    return (uniform(rng) + uniform(rng) + uniform(rng) - 1.5) * 2


class GuideTable(Struct):
    """Distributions on 0, 1, 2, ..., sampled by inversion with a guide table (Chen and Asau)."""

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
