"""Vectors of sixteen 16-bit words, for bitboards. Like those of `simd`, they suit any CPU.

They take + - * & | ^ ~ << >> with each other and with integers; >> shifts zeros in. The
comparisons ==, < and > are signed, and give -1 (all ones) where they hold and 0 elsewhere.
"""

import operator
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from fastndp_kernels.lowlevel.compiler import inline
from fastndp_kernels.lowlevel.simd import Vector, call_llvm, widen

LANES = 16
Shorts = Annotated[NDArray[np.int16], types.int16[::1]]
Words = Any  # a vector, in annotations

_CODE = ir.VectorType(ir.IntType(16), LANES)
_BYTES = ir.VectorType(ir.IntType(8), 2 * LANES)


class _WordsType(types.Type):
    pass


@register_model(_WordsType)
class _WordsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _WordsType) -> None:
        super().__init__(manager, kind, _CODE)


_WORDS = _WordsType("words")


def _spread(context: Any, builder: Any, value: Any, given: Any) -> Any:
    if given == _WORDS:
        return value
    return widen(context, builder, value, given, Vector(types.int16, LANES))


def _lanewise(function: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    @type_callable(function)
    def _type(context: Any) -> Any:
        return lambda left, right: _WORDS if _WORDS in (left, right) else None

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair) for pair in pairs))

    for sides in ((_WORDS, _WORDS), (_WORDS, types.Integer), (types.Integer, _WORDS)):
        lower_builtin(function, *sides)(build)


def _comparison(symbol: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, *sides: builder.sext(builder.icmp_signed(symbol, *sides), _CODE)


def larger(left: Words, right: Words) -> Words:
    """Lane by lane and signed, in kernels only."""


_INSTRUCTIONS = {"and": "and_", "or": "or_", "lshift": "shl", "rshift": "lshr"}
for _name in ("add", "sub", "mul", "xor", *_INSTRUCTIONS):
    for _prefix in ("", "i"):
        _emit = getattr(ir.IRBuilder, _INSTRUCTIONS.get(_name, _name))
        _lanewise(getattr(operator, f"__{_prefix}{_name}__"), _emit)
for _function, _symbol in ((operator.eq, "=="), (operator.lt, "<"), (operator.gt, ">")):
    _lanewise(_function, _comparison(_symbol))
_lanewise(larger, lambda builder, *sides: call_llvm(builder, "smax.v16i16", _CODE, *sides))


@type_callable(operator.invert)
def _type_invert(context: Any) -> Any:
    return lambda vector: _WORDS if vector == _WORDS else None


@lower_builtin(operator.invert, _WORDS)
def _invert(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.not_(values[0])


def _pointer(context: Any, builder: Any, array_type: Any, values: Any) -> Any:
    data = context.make_array(array_type)(context, builder, values[0]).data
    return builder.gep(builder.bitcast(data, _CODE.as_pointer()), [values[1]])


@intrinsic
def read(typing: Any, array: Any, index: Any) -> Any:
    """The `index`th vector of an array of shorts. Nothing is checked."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, values), align=1)

    return (_WORDS(array, types.int64), build) if array.dtype == types.int16 else None


@intrinsic
def write(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, array, values), align=1)

    return (types.none(array, types.int64, _WORDS), build) if array.dtype == types.int16 else None


@intrinsic
def words(typing: Any, number: Any) -> Any:
    """An integer's low 16 bits in every lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(context, builder, values[0], number)

    return _WORDS(number), build


@intrinsic
def greatest(typing: Any, vector: Any) -> Any:
    """Unsigned, so it is 0 only if every lane is."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = call_llvm(builder, "vector.reduce.umax.v16i16", _CODE.element, values[0])
        return builder.zext(word, ir.IntType(64))

    return types.int64(_WORDS), build


@intrinsic
def any_set(typing: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = ir.IntType(16 * LANES)
        return builder.icmp_unsigned("!=", builder.bitcast(values[0], whole), whole(0))

    return types.boolean(_WORDS), build


def _conversion(kind: Vector) -> Any:
    @intrinsic
    def convert(typing: Any, vector: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.sitofp(values[0], context.get_value_type(kind))

        return kind(_WORDS), build

    return convert


singles = _conversion(Vector(types.float32, LANES))
doubles = _conversion(Vector(types.float64, LANES))


@intrinsic
def byte_counts(typing: Any, vector: Any) -> Any:
    """The set bits of each byte. Add up to 31 of these, then finish the count with `fold`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        counts = call_llvm(builder, "ctpop.v32i8", _BYTES, builder.bitcast(values[0], _BYTES))
        return builder.bitcast(counts, _CODE)

    return _WORDS(_WORDS), build


@inline
def fold(counts: Words) -> Words:
    """The sum of each word's two bytes."""
    return (counts & 255) + (counts >> 8)


@inline
def blend(mask: Words, chosen: Words, otherwise: Words) -> Words:
    return (chosen & mask) | (otherwise & ~mask)
