"""All use of Numba's internals, LLVM and LAPACK."""
