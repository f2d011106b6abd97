"""The methods of `rng`, named and called as those of NumPy's `Generator`.

Where it is cheap they invert the distribution function, so that two policies meet like luck even
when a draw's parameters depend on the state.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload_method

from fastndp_kernels.engine import streams
from fastndp_kernels.engine.menu import ModelError
from fastndp_kernels.engine.streams import GuideTable, Stream, StreamType
from fastndp_kernels.lowlevel.arrays import Floats
from fastndp_kernels.lowlevel.compiler import inline

_CHOICE_TOLERANCE = 1e-6  # on a sum of probabilities; single precision meets it
METHODS = ["choice"]
_LARGEST = 1e18
_INVERTED = 500  # the largest mean or number of trials of one inversion; e^-500 does not underflow

# Numba matches keywords against a real signature, so each method's must be written out.
_METHOD = """
def select({signature}, size=None):
    def one({signature}, size=None):
        return draw({names})

    def many({signature}, size=None):
        result = np.empty(size, dtype)
        for index in range(result.size):
            result.flat[index] = draw({names})
        return result

    return one if is_absent(size) else many
"""


def _is_absent(argument: Any) -> bool:
    return argument is None or isinstance(argument, types.Omitted | types.NoneType)


def _method(function: Callable[..., Any]) -> Any:
    """Make a function of `rng` its method too, with NumPy's `size`."""
    parameters = inspect.signature(function).parameters
    bare = (str(each.replace(annotation=each.empty)) for each in parameters.values())
    dtype = np.int64 if function.__annotations__["return"] is int else np.float64
    scope = {"draw": inline(function), "dtype": dtype, "np": np, "is_absent": _is_absent}
    source = _METHOD.format(signature=", ".join(bare), names=", ".join(parameters))
    exec(source, scope | {"__name__": __name__}, found := {})  # type: ignore[var-annotated]
    overload_method(StreamType, function.__name__)(found["select"])
    METHODS.append(function.__name__)
    return scope["draw"]


@_method
def random(rng: Stream) -> float:
    return streams.uniform(rng)


@_method
def uniform(rng: Stream, low: float = 0.0, high: float = 1.0) -> float:
    return low + (high - low) * streams.uniform(rng)


@_method
def integers(rng: Stream, low: int, high: int | None = None) -> int:
    first, count = (0, low) if high is None else (low, high - low)
    if not 0 < count <= 2**53:
        raise ModelError("rng.integers needs from 1 to 2^53 numbers to draw from")
    return int(first) + streams.integers(rng, count)


@_method
def standard_normal(rng: Stream) -> float:
    return streams.normal(rng)


@_method
def normal(rng: Stream, loc: float = 0.0, scale: float = 1.0) -> float:
    if not scale >= 0:
        raise ModelError("rng.normal and rng.lognormal need a deviation of at least 0")
    return loc + scale * streams.normal(rng)


@_method
def lognormal(rng: Stream, mean: float = 0.0, sigma: float = 1.0) -> float:
    return math.exp(normal(rng, mean, sigma))


@_method
def exponential(rng: Stream, scale: float = 1.0) -> float:
    if not scale >= 0:
        raise ModelError("rng.exponential needs a scale of at least 0")
    return -scale * math.log1p(-streams.uniform(rng))


@_method
def gamma(rng: Stream, shape: float, scale: float = 1.0) -> float:
    """By the rejection method of Marsaglia and Tsang (2000)."""
    if not (0 <= shape <= _LARGEST and scale >= 0):
        raise ModelError("rng.gamma needs a finite shape and a scale, both at least 0")
    factor, offset = float(scale), shape - 1 / 3
    if shape < 1:
        factor *= streams.uniform(rng) ** (1 / shape)
        offset += 1
    while True:
        z = streams.normal(rng)
        cube = (1 + z / math.sqrt(9 * offset)) ** 3
        level = math.log1p(-streams.uniform(rng))
        if cube > 0 and level < z * z / 2 + offset * (1 - cube + math.log(cube)):
            return factor * offset * cube


@_method
def beta(rng: Stream, a: float, b: float) -> float:
    if not (a > 0 and b > 0):
        raise ModelError("rng.beta needs a and b above 0")
    first = second = 0.0
    while first + second == 0:
        first, second = gamma(rng, a, 1.0), gamma(rng, b, 1.0)
    return first / (first + second)


@_method
def geometric(rng: Stream, p: float) -> int:
    """The trials up to and including the first success."""
    if not 0 < p <= 1:
        raise ModelError("rng.geometric needs a p above 0 and at most 1")
    return 1 + int(min(math.log1p(-streams.uniform(rng)) / math.log1p(-p), _LARGEST))


@_method
def poisson(rng: Stream, lam: float = 1.0) -> int:
    if not 0 <= lam <= 1e9:
        raise ModelError("rng.poisson needs a mean from 0 to 1e9")
    count, mean = 0, float(lam)
    while mean > 0:
        part = min(mean, float(_INVERTED))
        mean -= part
        probability, value = math.exp(-part), 0
        left = streams.uniform(rng) - probability
        while left >= 0 and probability > 0:
            value += 1
            probability *= part / value
            left -= probability
        count += value
    return count


@_method
def binomial(rng: Stream, n: int, p: float) -> int:
    if not (0 <= n <= _LARGEST and n == int(n) and 0 <= p <= 1):
        raise ModelError("rng.binomial needs a whole n of at least 0, and a p from 0 to 1")
    trials, chance, count = int(n), float(p), 0
    while trials > _INVERTED:  # the middle one of the trials' uniform numbers settles half of them
        rank = (trials + 1) // 2
        middle = beta(rng, float(rank), float(trials + 1 - rank))
        if middle < chance:
            count, trials, chance = count + rank, trials - rank, (chance - middle) / (1 - middle)
        else:
            trials, chance = rank - 1, chance / middle
    rarer, level = min(chance, 1 - chance), streams.uniform(rng)
    probability, value = (1 - rarer) ** trials, 0
    left = (level if rarer == chance else 1 - level) - probability
    while left >= 0 and value < trials and probability > 0:
        probability *= rarer / (1 - rarer) * (trials - value) / (value + 1)
        value += 1
        left -= probability
    return count + (value if rarer == chance else trials - value)


@_method
def negative_binomial(rng: Stream, n: float, p: float) -> int:
    """The failures before the nth success."""
    if not (n > 0 and 0 < p <= 1):
        raise ModelError("rng.negative_binomial needs an n above 0, and a p above 0 and at most 1")
    return poisson(rng, gamma(rng, n, (1 - p) / p))


@inline
def _index(rng: Stream, probabilities: Floats) -> int:
    total, valid = 0.0, True
    for index in range(len(probabilities)):
        total += probabilities[index]
        valid &= probabilities[index] >= 0
    if not (valid and abs(total - 1) <= _CHOICE_TOLERANCE):
        raise ModelError("rng.choice needs probabilities that sum to 1, none of them negative")
    left = streams.uniform(rng)
    for index in range(len(probabilities) - 1):
        left -= probabilities[index]
        if left < 0:
            return index
    return len(probabilities) - 1


@overload_method(StreamType, "choice", strict=False)
def _choice(rng: Any, a: Any, p: Any = None) -> Any:
    """An index, given its probabilities, their table or a count; or, with `p`, one of `a`."""
    if a == GuideTable._numba_type_ and _is_absent(p):
        return lambda rng, a, p=None: streams.draw(rng, a, 0)
    counted = isinstance(a, types.Integer)
    if _is_absent(p):
        if counted:
            return lambda rng, a, p=None: integers(rng, a, None)
        return lambda rng, a, p=None: _index(rng, a)

    def among_indices(rng: Stream, a: int, p: Any = None) -> int:
        if a != len(p):
            raise ModelError("rng.choice needs a probability for each value")
        return _index(rng, p)

    return among_indices if counted else lambda rng, a, p=None: a[rng.choice(len(a), p)]
