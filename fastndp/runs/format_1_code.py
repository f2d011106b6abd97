"""How release 0.1 identified a user's code, so that its runs still resume. Never change this."""

import hashlib
import sys
import types
from typing import Any

import numpy as np
from numba.extending import is_jitted

from fastndp.core.summary import Summary

_LIBRARIES = {"numpy", "numba", "scipy", "fastndp_kernels", *sys.stdlib_module_names}
_ARGUMENTS = (
    "name start step candidates baseline perturb outcomes state_size post_size max_candidates "
    "max_outcomes action_slot controlled max_levels episodic warmup summaries"
)
_IGNORED = "params defaults expectation"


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


def fingerprint(code: Any) -> str | None:
    """Of a model's `user_code()`. None if it uses an argument that release 0.1 lacked."""
    if not isinstance(code, dict):
        if code.model_fields_set - {*_ARGUMENTS.split(), *_IGNORED.split()}:
            return None
        code = {name: getattr(code, name) for name in _ARGUMENTS.split()}
    return hashlib.sha256(repr(_describe(code, [], set())).encode()).hexdigest()[:16]
