"""Compile users' functions so that a mistake in them cannot corrupt memory or go stale."""

import hashlib
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core.errors import NumbaError
from numba.extending import is_jitted

from fastndp.core.model import Summary
from fastndp.errors import InputError
from fastndp_kernels.engine import interfaces
from fastndp_kernels.lowlevel.compiler import checked
from fastndp_kernels.lowlevel.structs import Closure, Struct, numba_type

# Numba has its own versions of these packages' functions.
_LIBRARIES = {"numpy", "numba", "scipy", "fastndp_kernels", *sys.stdlib_module_names}
_compiled: dict[str, Any] = {}


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def _source_function(value: Any) -> types.FunctionType | None:
    """The Python function behind a user's plain or jitted one."""
    function = value.py_func if is_jitted(value) else value
    own = isinstance(function, types.FunctionType) and not _is_library(function.__module__)
    return function if own else None


def _is_own_module(value: Any) -> bool:
    return isinstance(value, types.ModuleType) and not _is_library(value.__name__)


def _names(code: types.CodeType) -> list[str]:
    nested = [_names(each) for each in code.co_consts if isinstance(each, types.CodeType)]
    return sorted({*code.co_names, *(name for names in nested for name in names)})


def _used(namespace: dict[str, Any], names: list[str]) -> dict[str, Any]:
    return {name: namespace[name] for name in names if name in namespace}


def _cells(function: types.FunctionType) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()]


def _describe(value: Any, names: list[str], seen: set[Any]) -> Any:
    """All that Numba would freeze into the compiled code, as plain data."""
    if function := _source_function(value):
        if function in seen:
            return function.__name__
        seen.add(function)
        names = _names(function.__code__)
        value = [function.__code__, function.__defaults__, _cells(function)]
        value.append(_used(function.__globals__, names))
    elif _is_own_module(value):
        if (value, *names) in seen:
            return value.__name__
        seen.add((value, *names))
        value = _used(vars(value), names)
    elif isinstance(value, types.CodeType):
        value = [value.co_code, value.co_names, value.co_consts, value.co_varnames]
    elif isinstance(value, Summary):
        value = [value.function, value.size]
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return [getattr(value, "_fields", None), *(_describe(each, names, seen) for each in value)]
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    return getattr(value, "__name__", None) or repr(value)


def fingerprint(value: Any) -> str:
    """Changes whenever a function, or any helper or constant that it uses, does."""
    return hashlib.sha256(repr(_describe(value, [], set())).encode()).hexdigest()[:16]


def _rebuild(value: Any, names: list[str], done: dict[Any, Any]) -> Any:
    """A bounds-checked copy. Helpers are copied too: checks do not reach code jitted earlier."""
    if _is_own_module(value):
        if (value, *names) not in done:
            module = done[value, *names] = types.ModuleType(value.__name__)
            for name, member in _used(vars(value), names).items():
                setattr(module, name, _rebuild(member, names, done))
        return done[value, *names]
    function = _source_function(value)
    if function is None:
        return value
    if function not in done:
        cells = tuple(types.CellType() for _ in function.__closure__ or ())
        scope, names = dict(function.__globals__), _names(function.__code__)
        twin = types.FunctionType(function.__code__, scope, None, function.__defaults__, cells)
        done[function] = checked(twin)
        for name, member in _used(scope, names).items():
            scope[name] = _rebuild(member, names, done)
        for cell, member in zip(cells, _cells(function), strict=True):
            cell.cell_contents = _rebuild(member, names, done)
    return done[function]


def compile_function(
    role: str, arguments: str, function: Callable[..., Any], params: Struct, interface: Any
) -> Closure:
    """`role` and `arguments` word the errors; `interface` is the type of the field it will fill."""
    source, kind = _source_function(function), numba_type(interface)
    if source is None:
        raise InputError(f"{role} must be a plain or jitted Python function, not {function!r}")
    if len(inspect.signature(source).parameters) != 1 + len(kind.arguments):
        raise InputError(f"{role} must take the arguments ({arguments})")
    name = fingerprint([source, kind.name, params._numba_type_.key])
    if name not in _compiled:
        _compiled[name] = _rebuild(source, [], {})
    bound = Closure(_compiled[name], params)
    try:
        bound.address(kind)
    except (NumbaError, TypeError) as error:
        if "No conversion from" in str(error):
            wanted = "(cost, ended)" if role == "step" else kind.result
            raise InputError(f"{role} must return {wanted}:\n{error}") from None
        raise InputError(f"Numba cannot compile {role}:\n{error}") from None
    return bound


def compile_summary(name: str, summary: Summary, params: Struct) -> Closure:
    role = f"summary {name!r}"
    return compile_function(role, "p, post, out", summary.function, params, interfaces.Encode)
