"""Array types that Python and Numba both read, and small helpers on arrays."""

from typing import Annotated, Any

import numpy as np
from numba import from_dtype, types
from numpy.typing import DTypeLike, NDArray

from fastndp_kernels.lowlevel.compiler import inline
from fastndp_kernels.lowlevel.intrinsics import keep_rolled

Floats = Annotated[NDArray[np.float64], types.float64[::1]]
Floats2 = Annotated[NDArray[np.float64], types.float64[:, ::1]]
Floats3 = Annotated[NDArray[np.float64], types.float64[:, :, ::1]]
Singles = Annotated[NDArray[np.float32], types.float32[::1]]
Singles2 = Annotated[NDArray[np.float32], types.float32[:, ::1]]
Singles3 = Annotated[NDArray[np.float32], types.float32[:, :, ::1]]
Singles4 = Annotated[NDArray[np.float32], types.float32[:, :, :, ::1]]
Ints = Annotated[NDArray[np.int64], types.int64[::1]]
Ints2 = Annotated[NDArray[np.int64], types.int64[:, ::1]]
Ints32 = Annotated[NDArray[np.int32], types.int32[::1]]

_LINE = 64
_EXPONENT = np.uint64(0x7FF << 52)


def array_annotation(array: NDArray[Any], readonly: bool) -> Any:
    kind = types.Array(from_dtype(array.dtype), array.ndim, "C", readonly=readonly)
    return Annotated[np.ndarray, kind]


def zeros(shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Zeros on cache lines of their own: vectors load whole, and threads share no line."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 2 * _LINE, np.uint8)
    first = -raw.ctypes.data % _LINE
    return raw[first : first + size].view(dtype).reshape(shape)


def aligned(values: Any, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """A copy of `values`, placed as by `zeros`."""
    result = zeros(np.shape(values), dtype)
    result[...] = values
    return result


def constant(values: Any, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """A read-only copy, which the clones of a struct share."""
    result = aligned(values, dtype)
    result.flags.writeable = False
    return result


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


@inline
def fill(array: NDArray[Any], value: float) -> None:
    for i in range(len(array)):
        array[i] = value


@inline
def dot(left: NDArray[Any], right: NDArray[Any]) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@inline
def add_scaled(target: Floats, scale: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] += scale * source[i]


@inline
def sum_of(array: NDArray[Any]) -> float:
    total = 0.0
    for i in range(len(array)):
        keep_rolled()
        total += array[i]
    return total


@inline
def finite(value: float) -> bool:
    """From the bits. Numba's own test is x - x, which reassociation folds to 0."""
    return bool(np.float64(value).view(np.uint64) & _EXPONENT != _EXPONENT)


@inline
def all_finite(array: Floats) -> bool:
    if finite(sum_of(array)):  # quicker, but finite numbers can overflow
        return True
    for i in range(len(array)):  # noqa: SIM110 (Numba has no `all` for generators)
        if not finite(array[i]):
            return False
    return True


@inline
def all_whole(array: Floats) -> bool:
    whole = True
    for number in array:
        whole &= number == np.rint(number)
    return whole
