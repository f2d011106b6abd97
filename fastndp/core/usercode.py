"""Compile users' functions so that a mistake in them cannot corrupt memory or go stale."""

import builtins
import dis
import enum
import hashlib
import inspect
import re
import sys
import types
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np

from fastndp.errors import InputError
from fastndp.support.schema import unknown
from fastndp_kernels.engine import draws  # importing it gives `rng` its methods
from fastndp_kernels.lowlevel.checked import Wrapped, class_of, unwrap
from fastndp_kernels.lowlevel.keeping import extending_modules, keep
from fastndp_kernels.lowlevel.structs import Closure, Struct, numba_type

# Numba has its own versions of these packages' functions.
_LIBRARIES = {"numpy", "numba", "llvmlite", "scipy", "fastndp_kernels", *sys.stdlib_module_names}
_CONSTANTS = (int, float, complex, str, bytes, slice, range, np.generic, np.dtype, types.NoneType)
_OUR_FILES = [str(Path(each).parents[1]) for each in (__file__, draws.__file__)]
_OBJMODE = "objmode"
_compiled: dict[str, Any] = {}


class UntrackableError(InputError):
    """Code uses something whose changes could not be noticed."""


def _in_library(name: Any) -> bool:
    return isinstance(name, str) and name.partition(".")[0] in _LIBRARIES


def _own_code(value: Any) -> Wrapped | None:
    wrapped = unwrap(value)
    return wrapped if wrapped and not _in_library(wrapped.functions[0].__module__) else None


def _is_own_module(value: Any) -> bool:
    return isinstance(value, types.ModuleType) and not _in_library(value.__name__)


@cache
def _names(code: types.CodeType) -> tuple[list[str], list[str]]:
    """The globals that it reads, and all its names, attributes included."""
    read = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    every = set(code.co_names)
    for inner in (each for each in code.co_consts if isinstance(each, types.CodeType)):
        read, every = read.union(_names(inner)[0]), every.union(_names(inner)[1])
    return sorted(read), sorted(every)


def _captured(function: types.FunctionType) -> dict[str, Any]:
    """The globals and the closure's variables that Numba would freeze into it."""
    code, scope = function.__code__, function.__globals__
    found = {name: scope[name] for name in _names(code)[0] if name in scope}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            found[name] = cell.cell_contents
    return found


def _members(module: types.ModuleType, names: list[str]) -> dict[str, Any]:
    return {name: vars(module)[name] for name in names if name in vars(module)}


def _describe_function(function: types.FunctionType, seen: list[Any]) -> list[Any]:
    code, described = function.__code__, []
    for name, value in _captured(function).items():
        try:
            described.append((name, _describe(value, _names(code)[1], seen)))
        except UntrackableError as error:
            raise UntrackableError(f"{function.__name__}() uses {name}: {error}") from None
    own = [code, function.__defaults__, function.__kwdefaults__]
    return [_describe(own, [], seen), described]


def _describe(value: Any, names: list[str], seen: list[Any]) -> Any:
    """All that decides the compiled code, as plain data. `names` may be a module's members."""
    if type(value) in _CONSTANTS:  # most are, and need none of what follows
        return _describe_data(value)
    value = class_of(value)
    wrapped = _own_code(value)
    if wrapped or _is_own_module(value):
        visit = (id(value), None if wrapped else names)
        if visit in seen:
            return seen.index(visit)
        seen.append(visit)
    if wrapped:
        parts = [_describe_function(function, seen) for function in wrapped.functions]
        return [parts, _describe([wrapped.declared, wrapped.options], [], seen)]
    if _is_own_module(value):
        described = []
        for name, member in _members(value, names).items():
            with suppress(UntrackableError):  # it is left out of the compiled copy too
                described.append((name, _describe(member, names, seen)))
        return described
    if isinstance(value, types.CodeType):
        shape = (value.co_argcount, value.co_exceptiontable, value.co_freevars)
        value = [value.co_code, value.co_names, value.co_consts, value.co_varnames, shape]
    elif isinstance(value, enum.Enum):
        value = [type(value), value.name]
    elif isinstance(value, enum.EnumType):
        members: Any = value.__members__
        value = [issubclass(value, int), {name: each.value for name, each in members.items()}]
    elif isinstance(value, type) and issubclass(value, tuple | BaseException):
        value = [
            value.__name__,
            *(getattr(value, each, None) for each in ("_fields", "_field_defaults")),
        ]
    if isinstance(value, dict | set | frozenset):
        value = list(value.items()) if isinstance(value, dict) else sorted(value, key=repr)
    if isinstance(value, list | tuple):
        return [getattr(value, "_fields", None), *(_describe(each, names, seen) for each in value)]
    return _describe_data(value)


def _describe_data(value: Any) -> Any:
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.dtype.descr, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, _CONSTANTS) or value is ...:
        return type(value).__name__, repr(value.item() if isinstance(value, np.number) else value)
    if isinstance(value, numba.types.Type) and not re.search("jitclass|Deferred", value.name):
        return value.name
    if value is numba.objmode:
        return _OBJMODE
    if isinstance(value, types.ModuleType | np.ufunc):
        return value.__name__
    home, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if _in_library(home) and name and getattr(sys.modules[str(home)], name, None) is value:
        return home, name
    raise UntrackableError(
        f"fastndp cannot tell when a {type(value).__name__} changes. Use functions, jitclasses, "
        "enums, numbers, tuples and arrays, or put the data in params"
    )


def fingerprint(value: Any) -> str:
    """Changes whenever a function, or any helper or constant that it uses, does."""
    return hashlib.sha256(repr(_describe(value, [], [])).encode()).hexdigest()[:16]


def _has_object_mode(function: types.FunctionType) -> bool:
    is_imported = any(each is numba.objmode for each in _captured(function).values())
    return is_imported or _OBJMODE in _names(function.__code__)[1]


def _rebuild(value: Any, names: list[str], done: dict[Any, Any]) -> Any:
    """A bounds-checked copy of all as it is now. Checks and edits miss code jitted earlier."""
    value = class_of(value)
    if isinstance(value, np.ndarray):
        return value.copy("K")  # Numba would point at a large array, and see later changes
    if isinstance(value, tuple):
        members = [_rebuild(each, names, done) for each in value]
        return getattr(value, "_make", tuple)(members)
    if _is_own_module(value):
        if (value, *names) not in done:
            module = done[value, *names] = types.ModuleType(value.__name__)
            for name, member in _members(value, names).items():
                with suppress(UntrackableError):
                    fingerprint(member)
                    setattr(module, name, _rebuild(member, names, done))
        return done[value, *names]
    wrapped = _own_code(value)
    if wrapped and id(value) not in done:
        _rebuild_code(id(value), wrapped, done)
    return done[id(value)] if wrapped else value


def _rebuild_code(key: int, wrapped: Wrapped, done: dict[Any, Any]) -> None:
    def retype(kind: Any) -> Any:
        return kind if class_of(kind) is kind else _rebuild(kind, [], done).class_type.instance_type

    copies = []
    for each in wrapped.functions:
        cells = tuple(types.CellType() for _ in each.__closure__ or ())
        # Kept code must name a module that any later process can import.
        scope: dict[str, Any] = {"__name__": __name__, "__builtins__": builtins}
        if _has_object_mode(each):  # such a block would look for its globals in that module
            del scope["__name__"]
            done[_OBJMODE] = True
        copies.append(types.FunctionType(each.__code__, scope, None, each.__defaults__, cells))
        copies[-1].__kwdefaults__ = each.__kwdefaults__
    if not wrapped.eager:  # first, since a function may call itself
        done[key] = wrapped.remake(copies, retype)
    for original, twin in zip(wrapped.functions, copies, strict=True):
        code = original.__code__
        for name, value in _captured(original).items():
            member = _rebuild(value, _names(code)[1], done)
            if twin.__closure__ and name in code.co_freevars:
                twin.__closure__[code.co_freevars.index(name)].cell_contents = member
            else:
                twin.__globals__[name] = member
    if wrapped.eager:
        done[key] = wrapped.remake(copies, retype)


def argument_count(function: Any) -> int | None:
    """None for what is not a user's plain or jitted function."""
    wrapped = _own_code(function)
    return len(inspect.signature(wrapped.functions[0]).parameters) if wrapped else None


def require_function(role: str, arguments: str, function: Any) -> None:
    if argument_count(function) is None:
        raise InputError(f"{role} must be a plain or jitted Python function, not {function!r:.60}")
    if argument_count(function) != len(arguments.split(",")):
        raise InputError(f"{role} must take the arguments ({arguments})")


def _explain(role: str, result: str, report: str, params: Struct) -> str:
    """The cause, and the user's line, out of Numba's pages about its own passes."""
    report = re.sub(r"\x1b\[[\d;]*m", "", report)
    places = [
        f"\n  {file}, line {number}{':' * bool(line)} {line.strip()}".rstrip()
        for file, number, line in re.findall(
            r'File "(.+?)", line (\d+):\n(?:(?:.*\n){0,3}?(.*)\n\s*\^)?', report
        )
        if not str(Path(file).resolve()).startswith((*_OUR_FILES, str(Path(numba.__file__).parent)))
    ]
    where = "".join(places[:1])
    if found := re.search(r"Unknown attribute '(\w+)' of type (Params|Stream|Menu)", report):
        owner = {"Params": "p", "Stream": "rng", "Menu": "menu"}[found[2]]
        known = {"p": params._numba_type_.fields, "rng": draws.METHODS, "menu": ("add", "vary")}
        return f"{role}: in {owner}, {unknown('name', found[1], known[owner])}{where}"
    if re.search(
        r"setitem\(readonly|type readonly|read-only|attribute '\w+' of type Params", report
    ):
        return f"{role} writes to a parameter or a global array, which are read-only{where}"
    if re.search(r"No conversion from .* for '\$\d*return", report) or (
        not places and re.search("Failed in nopython|must return", report)
    ):
        return f"{role} must return {result}{where}"
    lines = [line.strip() for line in report.splitlines() if "Failed in nopython" not in line]
    cause = " ".join([*filter(None, lines)][:1] + [x[4:] for x in lines if x.startswith(">>>")][:1])
    return f"Numba cannot compile {role}: {cause:.300}{where}"


def compile_function(
    role: str, function: Callable[..., Any], params: Struct, interface: Any, result: str = "nothing"
) -> Closure:
    """`role` and `result` word the errors; `interface` is the type of the field it will fill."""
    kind = numba_type(interface)
    name = fingerprint([function, kind.name, repr(params._numba_type_.key), np.__version__])
    try:
        if name not in _compiled:
            _compiled[name] = _rebuild(function, [], done := dict[Any, Any]())
            # No fingerprint covers other overloads.
            if all(map(_in_library, extending_modules())) and _OBJMODE not in done:
                keep(_compiled[name], name)
        closure = Closure(_compiled[name], params)
        closure.address(kind)
    except Exception as error:  # Numba lets many kinds through
        raise InputError(_explain(role, result, str(error) or repr(error), params)) from None
    return closure
