"""Tables whose cells hold a number for each of several paths.

A table is indexed [row, field, path]. One of single precision has `PATHS` paths, and one of double
precision has one. So the same code simulates many paths in vector lanes, or one path exactly.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastndp_kernels.lowlevel.simd import Vector, widen

PATHS = 16


def _vector(table: Any) -> Vector:
    return Vector(table.dtype, PATHS if table.dtype == types.float32 else 1)


def _cell(context: Any, builder: Any, table: Any, values: Any) -> Any:
    array = context.make_array(table)(context, builder, values[0])
    fields = cgutils.unpack_tuple(builder, array.shape)[1]
    cells = builder.bitcast(array.data, context.get_value_type(_vector(table)).as_pointer())
    return builder.gep(cells, [builder.add(builder.mul(values[1], fields), values[2])])


@intrinsic
def get(typing: Any, table: Any, row: Any, field: Any) -> Any:
    """Nothing is checked."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_cell(context, builder, table, values), align=1)

    return _vector(table)(table, types.int64, types.int64), build


def _writer(adds: bool) -> Any:
    @intrinsic
    def write(typing: Any, table: Any, row: Any, field: Any, value: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
            cell = _cell(context, builder, table, values)
            vector = widen(context, builder, values[3], value, _vector(table))
            if adds:
                vector = builder.fadd(builder.load(cell, align=1), vector, flags=["contract"])
            builder.store(vector, cell, align=1)

        return types.none(table, types.int64, types.int64, value), build

    return write


put, add = _writer(adds=False), _writer(adds=True)


@intrinsic
def every(typing: Any, table: Any, number: Any) -> Any:
    """The number on each of the table's paths."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return widen(context, builder, values[1], number, _vector(table))

    return _vector(table)(table, number), build


def _singles(context: Any, builder: Any, array: Any, values: Any, lanes: int) -> Any:
    first = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
    return builder.bitcast(first, context.get_value_type(Vector(array.dtype, lanes)).as_pointer())


@intrinsic
def read(typing: Any, singles: Any, offset: Any, table: Any) -> Any:
    """From a flat offset of any array of single precision, a number for each of a table's paths."""
    kind = _vector(table)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = builder.load(_singles(context, builder, singles, values, kind.lanes), align=1)
        return builder.fpext(vector, context.get_value_type(kind))

    return kind(singles, types.int64, table), build


@intrinsic
def write(typing: Any, singles: Any, offset: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = _singles(context, builder, singles, values, vector.lanes)
        builder.store(builder.fptrunc(values[2], place.type.pointee), place, align=1)

    return types.none(singles, types.int64, vector), build
