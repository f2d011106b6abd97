"""Small things that Numba has no word for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def claim(typing: Any, counter: Any) -> Any:
    """Add 1 to counter[0] atomically. Returns what it was."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", data, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(counter), build


@intrinsic
def as_sequence(typing: Any, given: Any) -> Any:
    """A number or a mixed tuple as a tuple of floats, which can be indexed. Arrays stay."""
    if isinstance(given, types.List) or (isinstance(given, types.Array) and given.ndim == 1):
        return (
            given(given),
            lambda context, builder, _, values: (
                context.nrt.incref(builder, given, values[0]) or values[0]
            ),
        )
    kinds = tuple(given) if isinstance(given, types.BaseTuple) else (given,)
    if not all(isinstance(kind, types.Integer | types.Float | types.Boolean) for kind in kinds):
        return None
    result = types.UniTuple(types.float64, len(kinds))

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if isinstance(given, types.BaseTuple):
            values = cgutils.unpack_tuple(builder, values[0])
        pairs = zip(values, kinds, strict=True)
        floats = [context.cast(builder, value, kind, types.float64) for value, kind in pairs]
        return context.make_tuple(builder, result, floats)

    return result(given), build


@intrinsic
def call_by_reference(typing: Any, address: Any, *given: Any) -> Any:
    """Call a C or Fortran routine with a pointer to each argument.

    Integers fill 64 bits. Numba's CPUs are all little-endian, so a routine that reads only 32 of
    them, or a letter's 8, finds the same value: LAPACK's integers may have either width.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = []
        for value, kind in zip(cgutils.unpack_tuple(builder, values[1]), given, strict=True):
            if isinstance(kind, types.Array):
                pointer = context.make_array(kind)(context, builder, value).data
            else:
                wanted = types.int64 if isinstance(kind, types.Integer) else types.float64
                number = context.cast(builder, value, kind, wanted)
                pointer = cgutils.alloca_once_value(builder, number)
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        code_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(builder.inttoptr(values[0], code_type.as_pointer()), pointers)

    return types.none(types.int64, types.StarArgTuple.from_types(given)), build


@intrinsic
def keep_rolled(typing: Any) -> Any:
    """Stop LLVM from unrolling or vectorising this loop, until its length is known.

    Where the turns are few, the branches that those add cost more than they gain. (LLVM may not
    duplicate a "convergent" call.)
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
        builder.call(nothing, [], attrs=("convergent", "nounwind"))

    return types.none(), build
