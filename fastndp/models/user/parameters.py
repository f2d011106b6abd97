"""A user's parameters, and the `p` that their functions receive."""

from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any

import numpy as np

from fastndp.errors import InputError
from fastndp.support import limits
from fastndp.support.schema import Real, Whole, parsed
from fastndp_kernels.engine.streams import GuideTable, guide_table
from fastndp_kernels.lowlevel.arrays import array_annotation, constant
from fastndp_kernels.lowlevel.structs import Struct

_TAIL = 1e-15


class Distribution:
    """A parameter that `rng.choice` draws from in constant time, however many values it has.

    In your functions, `p.name.probabilities` is the array again.

    Parameters
    ----------
    probabilities : array, or a frozen discrete distribution of scipy.stats
        Of 0, 1, 2 and so on.

    Examples
    --------
    >>> fastndp.Distribution([0.2, 0.5, 0.3]).probabilities.tolist()
    [0.2, 0.5, 0.3]
    """

    def __init__(self, probabilities: Any) -> None:
        if hasattr(probabilities, "pmf"):
            top = probabilities.isf(_TAIL)
            if not top <= limits.CANDIDATES:
                raise InputError(f"Distribution: the limit is {limits.CANDIDATES:,} values")
            probabilities = probabilities.pmf(np.arange(top + 1))
        given = _numbers("Distribution", probabilities)
        if given.ndim != 1 or (given < 0).any() or abs(given.sum() - 1) > 1e-6:
            raise InputError(
                "Distribution: needs the probabilities of 0, 1, 2, ..., none negative and summing "
                f"to 1; these sum to {given.sum():.10g}"
            )
        total = given.sum(dtype=float)
        self.probabilities = constant(
            given if abs(total - 1) < 1e-12 else given.astype(float) / total
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Distribution, (self.probabilities,)

    @cached_property
    def table(self) -> GuideTable:
        return guide_table(self.probabilities)


def as_distribution(given: Any) -> Distribution:
    return given if isinstance(given, Distribution) else Distribution(given)


def _numbers(name: str, value: Any) -> np.ndarray:
    try:
        array = np.array(value)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "biuf" or array.ndim > 3 or not np.isfinite(array).all():
        raise InputError(f"{name}: should be a finite number or an array of them")
    if array.dtype.kind == "u" and (array >= 2**63).any():
        raise InputError(f"{name}: whole numbers must be below 2^63")
    return array


def parameter(name: str, value: Any) -> Any:
    """A bool, int, float or `Distribution`, or a read-only array of ints or floats."""
    if isinstance(value, Distribution):
        return value
    array = _numbers(f"model.{name}", value)
    if array.ndim == 0:
        return array.item()
    return constant(array, np.float64 if array.dtype.kind == "f" else np.int64)


def changed(name: str, old: Any, new: Any) -> Any:
    """`new`, which may be text from --set, as a value of the same sort as `old`."""
    if isinstance(old, Distribution):
        return as_distribution(new)
    if not isinstance(old, np.ndarray):
        new = parsed(f"model.{name}", {bool: bool, int: Whole | Real, float: Real}[type(old)], new)
    new = parameter(name, new)
    if np.ndim(new) != np.ndim(old):
        raise InputError(f"model.{name}: should be an array of {np.ndim(old)} dimensions")
    return constant(new, np.result_type(old, new)) if np.ndim(new) else new


def plain(value: Any) -> Any:
    """As JSON holds it."""
    return np.array(getattr(value, "probabilities", value)).tolist()


@cache
def _params_class(hints: tuple[tuple[str, Any], ...], variables: tuple[str, ...]) -> type[Struct]:
    return type(
        "Params", (Struct,), {"__annotations__": dict(hints), **dict.fromkeys(variables, 0)}
    )


def params_of(fixed: Mapping[str, Any], writable: Mapping[str, Any]) -> Any:
    """Compiled code can change only the `writable` numbers and arrays."""
    values = {name: getattr(value, "table", value) for name, value in {**fixed, **writable}.items()}
    hints: Any = tuple(
        (
            name,
            array_annotation(value, name in fixed)
            if isinstance(value, np.ndarray)
            else type(value),
        )
        for name, value in values.items()
    )
    return _params_class(hints, tuple(name for name in writable if not np.ndim(writable[name])))(
        **values
    )
