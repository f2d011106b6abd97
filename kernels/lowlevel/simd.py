"""Explicit vectors for the hottest loops.

These are LLVM's portable vectors: it splits each into as many registers as the CPU needs.
They take + - * / and the comparisons < and >, with each other and with numbers.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastndp_kernels.lowlevel.arrays import Floats
from fastndp_kernels.lowlevel.compiler import VECTOR_BITS, inline
from fastndp_kernels.lowlevel.intrinsics import keep_rolled

_INDEX = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.lanes))


def _shuffle(builder: Any, vector: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(lanes))(lanes))


def widen(context: Any, builder: Any, value: Any, given: Any, kind: Vector) -> Any:
    """`value` as a vector: a number goes into every lane."""
    if isinstance(given, Vector):
        return value
    number = context.cast(builder, value, given, kind.dtype)
    first = builder.insert_element(context.get_value_type(kind)(None), number, _INDEX(0))
    return _shuffle(builder, first, [0] * kind.lanes)


def _pointer(context: Any, builder: Any, array_type: Any, values: Any, kind: Vector) -> Any:
    data = context.make_array(array_type)(context, builder, values[0]).data
    element = builder.gep(data, [values[1]])
    return builder.bitcast(element, context.get_value_type(kind).as_pointer())


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`lanes` elements of a contiguous array, from a flat offset. Nothing is checked."""
    kind = Vector(array.dtype, lanes.literal_value)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, values, kind), align=1)

    return kind(array, types.int64, lanes), build


@intrinsic
def load_one(typing: Any, array: Any, offset: Any) -> Any:
    """One element, without the test for a negative index that `array[offset]` makes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.load(builder.gep(data, [values[1]]))

    return array.dtype(array, types.int64), build


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    if array.dtype != vector.dtype:
        return None

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, array, values, vector), align=1)

    return types.none(array, types.int64, vector), build


@intrinsic(prefer_literal=True)
def splat(typing: Any, number: Any, lanes: Any) -> Any:
    kind = Vector(types.unliteral(number), lanes.literal_value)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return widen(context, builder, values[0], number, kind)

    return kind(number, lanes), build


def _lanewise(function: Any, emit: Callable[[Any, Any, Any], Any], compares: bool = False) -> None:
    def vector_of(left: Any, right: Any) -> Any:
        vectors = {side for side in (left, right) if isinstance(side, Vector)}
        return vectors.pop() if len(vectors) == 1 else None

    @type_callable(function)
    def _type(context: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            kind = vector_of(left, right)
            if kind is None or not isinstance(kind.dtype, types.Float):
                return None
            return Vector(types.boolean, kind.lanes) if compares else kind

        return typer

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = vector_of(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(widen(context, builder, *pair, kind) for pair in pairs))

    for sides in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *sides)(build)


def minimum(left: Any, right: Any) -> Any:
    """Lane by lane, in kernels only."""


def maximum(left: Any, right: Any) -> Any:
    """Lane by lane, in kernels only."""


def _lesser(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def _greater(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _arithmetic(name: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, left, right: getattr(builder, name)(left, right, flags=["contract"])


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _lanewise(getattr(operator, _name), _arithmetic(_instruction))
    _lanewise(getattr(operator, "i" + _name), _arithmetic(_instruction))
_lanewise(minimum, _lesser)
_lanewise(maximum, _greater)
_lanewise(operator.lt, lambda builder, *sides: builder.fcmp_ordered("<", *sides), compares=True)
_lanewise(operator.gt, lambda builder, *sides: builder.fcmp_ordered(">", *sides), compares=True)


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen`, a vector or a number, where the mask holds; the vector `otherwise` elsewhere."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = widen(context, builder, values[1], chosen, otherwise)
        return builder.select(values[0], vector, values[2])

    return otherwise(mask, chosen, otherwise), build


def _conversion(dtype: Any, instruction: str) -> Any:
    @intrinsic
    def convert(typing: Any, vector: Any) -> Any:
        kind = Vector(dtype, vector.lanes)

        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, instruction)(values[0], context.get_value_type(kind))

        return kind(vector), build

    return convert


widened = _conversion(types.float64, "fpext")
narrowed = _conversion(types.float32, "fptrunc")


def _reduction(emit: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def reduce(typing: Any, vector: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value, half = values[0], vector.lanes // 2
            while half:
                low, high = (_shuffle(builder, value, range(at, at + half)) for at in (0, half))
                value, half = emit(builder, low, high), half // 2
            return builder.extract_element(value, _INDEX(0))

        return vector.dtype(vector), build

    return reduce


total = _reduction(_arithmetic("fadd"))
least = _reduction(_lesser)


def _folded(builder: Any, vector: Any, size: int) -> Any:
    """One after another, so that products fuse with their sums."""
    starts = range(0, vector.type.count, size)
    parts = (_shuffle(builder, vector, range(at, at + size)) for at in starts)
    return functools.reduce(functools.partial(_arithmetic("fadd"), builder), parts)


@intrinsic
def totals(typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """The `total` of each, in the lanes of one vector: far cheaper than one by one."""
    add = _arithmetic("fadd")
    lanes = min(first.lanes, max(VECTOR_BITS // first.dtype.bitwidth, 4))

    def merged(builder: Any, left: Any, right: Any, run: int) -> Any:
        """Runs of so many lanes come from each side in turn, and each has its neighbour added."""
        own = [lane & ~run | lanes * bool(lane & run) for lane in range(lanes)]
        masks = (ir.VectorType(_INDEX, lanes)([at + by for at in own]) for by in (0, run))
        return add(builder, *(builder.shuffle_vector(left, right, mask) for mask in masks))

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, c, d = (_folded(builder, each, lanes) for each in values)
        both = merged(builder, merged(builder, a, b, 1), merged(builder, c, d, 1), 2)
        return _folded(builder, both, 4)

    return Vector(first.dtype, 4)(first, first, first, first), build


def call_llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Call one of LLVM's intrinsics."""
    code_type = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, code_type, f"llvm.{name}")
    return builder.call(function, values)


@intrinsic
def count_of(typing: Any, mask: Any) -> Any:
    """In how many lanes a comparison holds."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(mask.lanes))
        return builder.ctpop(builder.zext(bits, ir.IntType(64)))

    return types.int64(mask), build


def _llvm(builder: Any, name: str, kind: Vector, *values: Any) -> Any:
    full_name = f"{name}.v{kind.lanes}f{kind.dtype.bitwidth}"
    return call_llvm(builder, full_name, values[0].type, *values)


def _function(name: str) -> Any:
    @intrinsic
    def function(typing: Any, vector: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _llvm(builder, name, vector, values[0])

        return vector(vector), build

    return function


floor, rint, sqrt = _function("floor"), _function("rint"), _function("sqrt")


@intrinsic
def half_power(typing: Any, vector: Any) -> Any:
    """2^-x for x >= 0, to the precision of the type. Numba's own `exp` is a scalar call."""
    bits = vector.dtype.bitwidth
    # The cut-off keeps products of two results clear of subnormal numbers, which are slow.
    degree, mantissa, cutoff = {32: (5, 23, 40.0), 64: (11, 52, 200.0)}[bits]
    fit = np.polynomial.Chebyshev.interpolate(lambda x: 0.5**x, degree, domain=[-0.5, 0.5])
    coefficients = fit.convert(kind=np.polynomial.Polynomial).coef.tolist()

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        reals, integers = values[0].type, ir.VectorType(ir.IntType(bits), vector.lanes)
        x = _lesser(builder, reals([cutoff] * vector.lanes), values[0])
        whole = _llvm(builder, "rint", vector, x)
        fraction = builder.fsub(x, whole)
        result = reals([coefficients[-1]] * vector.lanes)
        for coefficient in coefficients[-2::-1]:
            term = reals([coefficient] * vector.lanes)
            result = _llvm(builder, "fmuladd", vector, result, fraction, term)
        # Adding 2^mantissa leaves the whole part in the low bits, ready to shift into the exponent.
        low = builder.bitcast(builder.fadd(whole, reals([2.0**mantissa] * vector.lanes)), integers)
        exponent = builder.shl(low, integers([mantissa] * vector.lanes))
        return builder.bitcast(builder.sub(builder.bitcast(result, integers), exponent), reals)

    return vector(vector), build


@inline
def decayed(trace: Any, decay: float) -> Any:
    """decay * trace, rounded to 0 once it is tiny: subnormal numbers are slow on many CPUs."""
    return (decay * trace + 1e-100) - 1e-100


@inline
def copy(source: Floats, target: Floats) -> None:
    """Copy all of `source` to the start of `target`. Quicker on short rows than LLVM's own loop."""
    size = len(source)
    if size < 8:
        for i in range(size):
            keep_rolled()
            target[i] = source[i]
        return
    for i in range(0, size - 4, 4):
        store(target, i, load(source, i, 4))
    store(target, size - 4, load(source, size - 4, 4))
