"""SciPy's BLAS and LAPACK, called from kernels without allocating.

Addresses differ from one process to the next, so they travel in a struct and not in cached code.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from fastndp_kernels.lowlevel.structs import Struct

NO, YES, LOWER = ord("N"), ord("T"), ord("L")


class Routines(Struct):
    dgemm: int
    dsyrk: int
    dposv: int
    dgesv: int


def routines() -> Routines:
    homes = {"dgemm": "blas", "dsyrk": "blas", "dposv": "lapack", "dgesv": "lapack"}
    return Routines(
        **{
            name: get_cython_function_address(f"scipy.linalg.cython_{home}", name)
            for name, home in homes.items()
        }
    )


@intrinsic
def fortran(typing: Any, address: Any, *given: Any) -> Any:
    """Call a routine with every argument by reference. Letters go as their code (little-endian)."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = []
        for value, kind in zip(cgutils.unpack_tuple(builder, values[1]), given, strict=True):
            if isinstance(kind, types.Array):
                pointer = context.make_array(kind)(context, builder, value).data
            else:
                wanted = types.int32 if isinstance(kind, types.Integer) else types.float64
                number = context.cast(builder, value, kind, wanted)
                pointer = cgutils.alloca_once_value(builder, number)
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        code_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(builder.inttoptr(values[0], code_type.as_pointer()), pointers)

    return types.none(types.int64, types.StarArgTuple.from_types(given)), build
