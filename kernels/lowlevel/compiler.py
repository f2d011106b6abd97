"""Every compile option, and the place where compiled code is kept."""

import atexit
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import llvmlite.binding as llvm
import numba
import platformdirs
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.sigutils import normalize_signature

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},  # named, so that NaN and infinity survive
    "no_cfunc_wrapper": True,
    "_nrt": False,  # without Numba's runtime a kernel cannot allocate, and counts no references
}


def cpu_features() -> str:
    """The instruction sets that kernels are compiled for, as LLVM writes them."""
    chosen = numba.config.CPU_FEATURES
    return str(llvm.get_host_cpu_features().flatten() if chosen is None else chosen)


_FEATURES = cpu_features().split(",")
VECTOR_BITS = 512 if "+avx512f" in _FEATURES else 256 if "+avx" in _FEATURES else 128


def _build_key() -> str:
    """Numba notices edits to a kernel's own file only, so the key covers every file."""
    cpu = numba.config.CPU_NAME or llvm.get_host_cpu_name()
    build = (sys.version, numba.__version__, numba.config.BOUNDSCHECK, cpu, cpu_features())
    digest = hashlib.sha256(repr(build).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def _cache_folder() -> str:
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("fastndp")
    folder = os.path.join(root, _build_key())
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        # The cache holds pickles, so the stand-in must be private: mkdtemp's folders are.
        folder = tempfile.mkdtemp(prefix="fastndp-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


CACHE_FOLDER = _cache_folder()


class _Cache(FunctionCache):
    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """By arguments alone, or a kernel that is both called and plugged in compiles twice."""
        return super()._index_key(normalize_signature(signature)[0], codegen)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it needs to compile: a third of a second."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            code = self._load_overload(signature, context)
            if code and normalize_signature(signature)[1] in (None, code.signature.return_type):
                return code
        return None


def kernel(function: Function) -> Function:
    """A function that Python calls or that plugs into the loop. Compiled on first use, once."""
    shared, numba.config.CACHE_DIR = numba.config.CACHE_DIR, CACHE_FOLDER
    try:
        compiled = numba.njit(**_OPTIONS)(function)
        compiled._cache = _Cache(function)
        return compiled
    finally:
        numba.config.CACHE_DIR = shared


def inline(function: Function) -> Function:
    """A helper that only compiled code calls."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def inline_view(function: Function) -> Function:
    """A helper that returns a view of an array, which Numba allows only with its runtime."""
    options = {**_OPTIONS, "_nrt": True}
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **options)(function)
