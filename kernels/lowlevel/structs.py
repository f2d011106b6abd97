"""Records that Python builds and kernels use through one pointer.

A `Struct` holds numbers, arrays, other structs and `Closure` functions. The loop reaches each
plug-in through a `Closure`, so it is compiled once for every model, feature map and learner,
and a call costs a few nanoseconds.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import (
    Annotated,
    Any,
    ClassVar,
    NoReturn,
    Self,
    dataclass_transform,
    get_origin,
    get_type_hints,
)

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype

from fastndp_kernels.lowlevel.arrays import aligned, zeros

_WORD = ir.IntType(64)


class ClosureType(types.Type):
    """A function with its first argument fixed. In memory: the code's address, then the data's."""

    def __init__(self, result: Any, arguments: tuple[Any, ...]) -> None:
        self.result, self.arguments = result, arguments
        super().__init__(f"bound({', '.join(map(str, arguments))}) -> {result}")


class StructType(types.Type):
    """A pointer to 64-bit words. An array takes its address and shape, a function two words."""

    def __init__(self, name: str, fields: dict[str, Any], variable: tuple[str, ...]) -> None:
        self.fields, self.variable = fields, variable
        self.offsets: dict[str, int] = {}
        self.words = 0
        for field, kind in fields.items():
            self.offsets[field] = self.words
            extra = kind.ndim if isinstance(kind, types.Array) else isinstance(kind, ClosureType)
            self.words += 1 + extra
        super().__init__(name)

    @property
    def key(self) -> tuple[Any, ...]:
        return self.name, tuple(self.fields.items()), self.variable


def numba_type(annotation: Any) -> Any:
    if get_origin(annotation) is Annotated:
        return annotation.__metadata__[0]
    plain = {int: types.int64, float: types.float64, bool: types.boolean, None: types.none}
    if get_origin(annotation) is tuple:
        return types.Tuple([plain[item] for item in annotation.__args__])
    return plain.get(annotation) or annotation._numba_type_


def signature(*arguments: Any, returns: Any = None) -> ClosureType:
    """The type of a `Closure` field: the arguments that follow the bound data, and the result."""
    return ClosureType(numba_type(returns), tuple(map(numba_type, arguments)))


@dataclass(frozen=True)
class Closure:
    """A compiled `function(data, ...)`. Kernels run it with `call`."""

    function: Any
    data: "Struct"
    owns: Any = None  # whatever must live as long as it or any copy does

    def __deepcopy__(self, memo: dict[int, Any]) -> "Closure":
        return Closure(self.function, copy.deepcopy(self.data, memo), self.owns)

    def code(self, kind: ClosureType) -> Any:
        """Numba's result of compiling it."""
        arguments = (self.data._numba_type_, *kind.arguments)
        if arguments not in self.function.overloads:
            self.function.compile(kind.result(*arguments))
        code = self.function.overloads[arguments]
        if code.signature.return_type != kind.result:
            raise TypeError(f"{self.function.__name__} must return {kind.result}")
        return code

    def address(self, kind: ClosureType) -> int:
        code = self.code(kind)
        return int(code.library.get_pointer_to_function(code.fndesc.llvm_func_name))


def run_closure(bound: Closure | None, *arguments: Any) -> Any:
    """Call from Python a function that has been compiled for a field."""
    assert bound is not None
    return bound.function(bound.data, *arguments)


@dataclass_transform(kw_only_default=True)
class Struct:
    """Subclass with annotated fields. Kernels may write to arrays and to defaulted numbers."""

    _numba_type_: ClassVar[StructType]

    def __init_subclass__(cls, type_class: type[StructType] = StructType) -> None:
        hints = get_type_hints(cls, include_extras=True)
        fields = {name: numba_type(hint) for name, hint in hints.items() if name[0] != "_"}
        cls._numba_type_ = type_class(
            cls.__name__, fields, tuple(n for n in fields if hasattr(cls, n))
        )
        _register(type_class)
        for name, kind in fields.items():
            if isinstance(kind, types.Number | types.Boolean):
                setattr(cls, name, _Number(name, kind, getattr(cls, name, 0)))

    def __init__(self, **values: Any) -> None:
        words = zeros(self._numba_type_.words, np.int64)
        vars(self).update(_words=words, _reals=words.view(np.float64), _address=words.ctypes.data)
        for name in self._numba_type_.fields:
            setattr(self, name, values.pop(name) if name in values else getattr(type(self), name))
        if values:
            raise TypeError(f"{type(self).__name__} has no field {next(iter(values))}")

    def __setattr__(self, name: str, value: Any) -> None:
        kind, first = self._numba_type_.fields[name], self._numba_type_.offsets[name]
        words: tuple[int, ...] = ()
        if isinstance(kind, types.Array):
            expected = (as_dtype(kind.dtype), kind.ndim, True)
            if (value.dtype, value.ndim, value.flags.c_contiguous) != expected:
                raise TypeError(f"{type(self).__name__}.{name} must be an {kind}")
            words = (value.ctypes.data, *value.shape)
        elif isinstance(kind, ClosureType):
            words = (0, 0) if value is None else (value.address(kind), vars(value.data)["_address"])
        elif isinstance(kind, StructType):
            if value._numba_type_ != kind:
                raise TypeError(f"{type(self).__name__}.{name} must be a {kind}")
            words = (value._address,)
        vars(self)["_words"][first : first + len(words)] = words
        super().__setattr__(name, value)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} holds addresses in this process: save the run")

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Read-only arrays are shared. What was one array or struct before is one in the copy."""

        def clone(value: Any) -> Any:
            if not isinstance(value, np.ndarray):
                return copy.deepcopy(value, memo)
            if value.flags.writeable and id(value) not in memo:
                memo[id(value)] = aligned(value, value.dtype)
            return memo.get(id(value), value)

        return type(self)(**{name: clone(getattr(self, name)) for name in self._numba_type_.fields})


class _Number:
    """A numeric field, read from and written to the words that kernels see."""

    def __init__(self, name: str, kind: Any, default: float) -> None:
        self.name, self.default = name, default
        self.store = "_reals" if kind == types.float64 else "_words"
        self.cast: Callable[[Any], Any] = {types.float64: float, types.boolean: bool}.get(kind, int)

    def __get__(self, struct: Struct | None, owner: type) -> Any:
        if struct is None:
            return self.default
        return self.cast(vars(struct)[self.store][struct._numba_type_.offsets[self.name]])

    def __set__(self, struct: Struct, value: float) -> None:
        vars(struct)[self.store][struct._numba_type_.offsets[self.name]] = value


class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


register_model(ClosureType)(_PointerModel)


def _register(type_class: type[StructType]) -> None:
    register_model(type_class)(_PointerModel)


@unbox(StructType)
def _unbox(kind: StructType, struct: Any, c: Any) -> NativeValue:
    address = c.pyapi.object_getattr_string(struct, "_address")
    pointer = c.builder.bitcast(c.pyapi.long_as_voidptr(address), _WORD.as_pointer())
    c.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _Fields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:
        return kind.fields.get(name)


def _fixed_word(builder: Any, pointer: Any, index: int, kind: Any = None) -> Any:
    """A word that no kernel writes. Saying so lets LLVM hoist the load out of loops."""
    place = builder.gep(pointer, [_WORD(index)])
    word = builder.load(place if kind is None else builder.bitcast(place, kind.as_pointer()))
    word.set_metadata("invariant.load", builder.module.add_metadata([]))
    return word


def _slot(context: Any, builder: Any, kind: StructType, struct: Any, name: str) -> Any:
    slot = builder.gep(struct, [_WORD(kind.offsets[name])])
    if isinstance(kind.fields[name], types.Float):
        return builder.bitcast(slot, ir.DoubleType().as_pointer())
    return slot


@lower_getattr_generic(StructType)
def _get(context: Any, builder: Any, kind: StructType, struct: Any, name: str) -> Any:
    field, slot = kind.fields[name], _slot(context, builder, kind, struct, name)
    if isinstance(field, ClosureType):
        return slot
    if isinstance(field, StructType):
        return _fixed_word(builder, slot, 0, _WORD.as_pointer())
    if isinstance(field, types.Array):
        array = context.make_array(field)(context, builder)
        item = context.get_abi_sizeof(context.get_data_type(field.dtype))
        shape = [_fixed_word(builder, slot, 1 + axis) for axis in range(field.ndim)]
        strides = [_WORD(item)]
        for extent in shape[:0:-1]:
            strides.insert(0, builder.mul(strides[0], extent))
        data = _fixed_word(builder, slot, 0, array.data.type)
        populate_array(array, data, shape, strides, _WORD(item), meminfo=None)
        return array._getvalue()
    value = builder.load(slot) if name in kind.variable else _fixed_word(builder, slot, 0)
    return builder.icmp_signed("!=", value, _WORD(0)) if field == types.boolean else value


@lower_setattr_generic(StructType)
def _set(context: Any, builder: Any, call_signature: Any, arguments: Any, name: str) -> None:
    kind, given = call_signature.args
    field = kind.fields[name]
    if name not in kind.variable or not isinstance(field, types.Number | types.Boolean):
        raise TypeError(f"{name} is read-only in compiled code")
    value = context.cast(builder, arguments[1], given, field)
    value = builder.zext(value, _WORD) if field == types.boolean else value
    builder.store(value, _slot(context, builder, kind, arguments[0], name))


@intrinsic
def present(typing: Any, bound: Any) -> Any:
    """False for a `Closure` field that was given None."""

    def build(context: Any, builder: Any, call_signature: Any, values: Any) -> Any:
        return cgutils.is_not_null(builder, _fixed_word(builder, values[0], 0, cgutils.voidptr_t))

    return types.boolean(bound), build


@intrinsic
def call(typing: Any, bound: Any, *given: Any) -> Any:
    """Run a `Closure` field. Its exceptions pass through to Python."""
    if len(given) != len(bound.arguments):
        return None

    def build(context: Any, builder: Any, call_signature: Any, values: Any) -> Any:
        kinds = (types.voidptr, *bound.arguments)
        supplied = zip(cgutils.unpack_tuple(builder, values[1]), given, kinds[1:], strict=True)
        data = _fixed_word(builder, values[0], 1, cgutils.voidptr_t)
        arguments = [data, *(context.cast(builder, *each) for each in supplied)]
        convention = context.call_conv
        code_type = convention.get_function_type(bound.result, kinds).as_pointer()
        code = _fixed_word(builder, values[0], 0, code_type)
        status, result = convention.call_function(builder, code, bound.result, kinds, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return bound.result(bound, types.StarArgTuple.from_types(given)), build


def direct(function: Any, struct: Struct) -> Callable[[Any], Any]:
    """A kernel of one such struct, less the microseconds that Numba takes to find its type."""
    return function.compile((struct._numba_type_,))  # type: ignore[no-any-return]
