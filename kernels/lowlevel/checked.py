"""Compile users' code with every index checked, and take Numba's wrappers apart and remake them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import numba
from numba import types
from numba.core import compiler, ir
from numba.core.ccallback import CFunc
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.errors import TypingError
from numba.core.extending import _Intrinsic
from numba.core.ir_utils import build_definitions
from numba.core.registry import CPUDispatcher
from numba.core.untyped_passes import IRProcessing
from numba.experimental import jitclass
from numba.experimental.jitclass.base import JitClassType
from numba.extending import is_jitted, overload
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc

_MEANINGFUL = ("fastmath", "error_model", "boundscheck")  # options that can change a result


def _flat(owner: Any) -> Any:
    """Stands for `owner.flat`, whose indices Numba never checks."""


@overload(_flat, strict=False)
def _checked_flat(owner: Any) -> Any:
    if not isinstance(owner, types.Array):
        return lambda owner: owner.flat
    if owner.layout == "C":
        return lambda owner: owner.reshape(owner.size)
    raise TypingError(".flat cannot be checked on this array: index it directly, or use ravel()")


@register_pass(mutates_CFG=False, analysis_only=False)
class _CheckFlat(FunctionPass):
    _name = "fastndp_check_flat"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for statement in list(block.find_insts(ir.Assign)):
                value, where = statement.value, statement.loc
                if isinstance(value, ir.Expr) and value.op == "getattr" and value.attr == "flat":
                    function = block.scope.redefine("$flat", where)
                    found = ir.Assign(ir.Global("flat", _flat, where), function, where)
                    block.body.insert(block.body.index(statement), found)
                    statement.value = ir.Expr.call(function, [value.value], (), where)
        state.func_ir._definitions = build_definitions(state.func_ir.blocks)
        return True


class Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_CheckFlat, IRProcessing)
        passes.finalize()
        return [passes]


class _Declared(CPUDispatcher):
    """Converts numbers as its signatures say. Arrays come as they are, so may be read-only."""

    declared: tuple[Any, ...] = ()

    def get_call_template(self, args: Any, kws: Any) -> Any:
        given = self._compiler.fold_argument_types(args, kws)[1]
        loose = [
            kind.copy(readonly=False) if isinstance(kind, types.Array) else kind for kind in given
        ]
        chosen = self.typingctx.resolve_overload(self.py_func, self.declared, loose, {})
        if chosen is None:
            raise TypingError(f"no signature of {self.__name__} takes the arguments {given}")
        pairs = zip(given, chosen.args, strict=True)
        kinds = tuple(kind if isinstance(kind, types.Array) else wanted for kind, wanted in pairs)
        self._can_compile = True
        self.compile(
            kinds if isinstance(chosen.return_type, types.Array) else chosen.return_type(*kinds)
        )
        self._can_compile = False
        return super().get_call_template(args, kws)


def checked(function: Any, signatures: Any = (), local_types: Any = None, **options: Any) -> Any:
    """A user's function: every index is checked, and arithmetic is strict."""
    ours = {"nopython": True, "nogil": True, "boundscheck": True, "no_cfunc_wrapper": True}
    ours["forceinline"] = True  # or a helper's arrays are packed, and counted, for every call
    dispatcher = (_Declared if signatures else CPUDispatcher)(
        function, local_types or {}, {**ours, **options}, Pipeline
    )
    dispatcher.declared = tuple(signatures)
    return dispatcher


@dataclass(frozen=True)
class Wrapped:
    """What something that Numba can call is made from."""

    functions: list[FunctionType]
    # Given copies of the functions, and a function that gives the copy of a declared type.
    remake: Callable[[list[FunctionType], Callable[[Any], Any]], Any]
    declared: list[Any] = field(default_factory=list)  # types, in nested lists
    options: Any = None  # plain data
    eager: bool = False  # remaking compiles, so the copies must be complete by then


def _options(given: dict[str, Any]) -> dict[str, Any]:
    return {name: given[name] for name in _MEANINGFUL if given.get(name) is not None}


def _listed(signatures: Any) -> list[list[Any]]:
    return [[each.return_type, *each.args] for each in signatures]


def _function(function: Any, signatures: Any, local_types: Any, options: Any) -> Wrapped:
    def remake(copies: list[FunctionType], retype: Callable[[Any], Any]) -> Any:
        typed = [retype(result)(*map(retype, given)) for result, *given in _listed(signatures)]
        return checked(copies[0], typed, local_types, **options)

    return Wrapped([function], remake, [_listed(signatures), local_types], options)


def _ufunc(decorate: Any, ufunc: Any, layout: tuple[str, ...]) -> Wrapped:
    dispatcher = ufunc._dispatcher
    fixed = [each.signature for each in dispatcher.overloads.values()] if ufunc._frozen else []
    options = {"boundscheck": True, **_options(dispatcher.targetoptions)}
    arguments = (fixed, *layout) if fixed else layout

    def remake(copies: list[FunctionType], retype: Callable[[Any], Any]) -> Any:
        return decorate(*arguments, **options)(copies[0])

    return Wrapped([dispatcher.py_func], remake, _listed(fixed), [options, layout], eager=True)


def _class(kind: Any) -> Wrapped:
    methods, statics = kind.methods, kind.static_methods
    accessors = {
        (name, role): each.py_func
        for name, pair in kind.jit_props.items()
        for role, each in pair.items()
    }
    names = [*methods, *statics, *accessors]

    def remake(copies: list[FunctionType], retype: Callable[[Any], Any]) -> Any:
        copy = dict(zip(names, copies, strict=True))
        members: dict[str, Any] = {name: copy[name] for name in methods}
        members |= {name: staticmethod(copy[name]) for name in statics}
        for name in kind.jit_props:
            members[name] = property(copy.get((name, "get")), copy.get((name, "set")))
        fields = [(name, retype(each)) for name, each in kind.struct.items()]
        made = jitclass(fields)(type(kind.class_name, (), members))
        made_kind = made.class_type
        for table in (
            made_kind.jit_methods,
            made_kind.jit_static_methods,
            *made_kind.jit_props.values(),
        ):
            table.update({name: checked(each.py_func) for name, each in table.items()})
        return made

    functions = [*methods.values(), *statics.values(), *accessors.values()]
    return Wrapped(functions, remake, [dict(kind.struct)], names)


def jit_parts(jitted: Any) -> tuple[Any, ...]:
    """A jitted function's own function, declared signatures, local types and options."""
    signatures = () if jitted._can_compile else tuple(jitted.nopython_signatures)
    return jitted.py_func, signatures, jitted.locals, _options(jitted.targetoptions)


def rejitted(function: Any, signatures: Any, local_types: Any, options: Any) -> Any:
    return numba.njit(list(signatures) or None, locals=local_types, **options)(function)


def class_of(value: Any) -> Any:
    """A jitclass, its type and its instances' type all give the same object. Others stay."""
    is_class = isinstance(value, JitClassType | types.ClassInstanceType)
    return value.class_type if is_class else value


def unwrap(value: Any) -> Wrapped | None:
    """None for what is not code."""
    if isinstance(value, FunctionType):
        return _function(value, (), {}, {})
    if is_jitted(value):
        return _function(*jit_parts(value))
    if isinstance(value, CFunc):
        return _function(value._pyfunc, [value._sig], {}, {})
    if isinstance(value, DUFunc):
        return _ufunc(numba.vectorize, value, ())
    if isinstance(value, GUFunc):
        return _ufunc(numba.guvectorize, value, (value.gufunc_builder.signature,))
    if isinstance(value, _Intrinsic):
        return Wrapped([value._defn], lambda copies, retype: value)
    return _class(value) if isinstance(value, types.ClassType) else None
