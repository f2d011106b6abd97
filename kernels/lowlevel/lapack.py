"""SciPy's BLAS and LAPACK, called from kernels without allocating.

Addresses differ from one process to the next, so they travel in a struct and not in cached code.
"""

from numba.extending import get_cython_function_address

from fastndp_kernels.lowlevel.structs import Struct

NO, YES, LOWER = ord("N"), ord("T"), ord("L")


class Routines(Struct):
    """With defaults, so that fused code reads them too."""

    dgemm: int = 0
    dsyrk: int = 0
    dposv: int = 0
    dgesv: int = 0


def routines() -> Routines:
    homes = {"dgemm": "blas", "dsyrk": "blas", "dposv": "lapack", "dgesv": "lapack"}
    return Routines(
        **{
            name: get_cython_function_address(f"scipy.linalg.cython_{home}", name)
            for name, home in homes.items()
        }
    )
