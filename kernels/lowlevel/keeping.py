"""Keep users' functions and fused loops on disk, under names that are derived from their code."""

import hashlib
import os
import pickle
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.typing.templates import builtin_registry

from fastndp_kernels.lowlevel.checked import Pipeline
from fastndp_kernels.lowlevel.compiler import CACHE_FOLDER

_FOLDER = Path(CACHE_FOLDER, "own")
_MOST_FILES = 2000


class _Sealing(Pipeline):
    """Makes all helpers private to the compiled function.

    Numba tells like-named helpers apart by a counter of the process. Loaded into another process,
    one of them could stand in for another.
    """

    def define_pipelines(self) -> list[Any]:
        library = self.state.targetctx.codegen().create_library(self.state.func_id.func_qualname)
        library.enable_object_caching()
        optimise = library._optimize_final_module

        def seal_and_optimise() -> None:
            for function in library._final_module.functions:
                if function.linkage.name == "linkonce_odr" and not function.name.startswith("NRT_"):
                    function.linkage = "internal"
            optimise()

        library._optimize_final_module, self.state.library = seal_and_optimise, library
        return super().define_pipelines()


def is_whole(library: Any) -> bool:
    """False if it holds an address in this process: of a large array, or for mutual recursion."""
    names = (each.name for each in library._final_module.global_variables)
    return not (library.has_dynamic_globals or any("numba.unresolved" in n for n in names))


def fetch(name: str, rebuild: Callable[[Any], Any]) -> Any:
    """What was stored, rebuilt. None if it cannot be read, so that it is compiled again."""
    with suppress(Exception):  # what a damaged pickle raises depends on the damage
        content = (_FOLDER / name).read_bytes()
        if hashlib.sha256(content[32:]).digest() == content[:32]:
            return rebuild(pickle.loads(content[32:]))
    return None


def store(name: str, reduce: Callable[[], Any]) -> None:
    with suppress(OSError, pickle.PicklingError, AttributeError):
        content = pickle.dumps(reduce())
        _FOLDER.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=_FOLDER, delete=False) as file:
            file.write(hashlib.sha256(content).digest() + content)
        os.replace(file.name, _FOLDER / name)
        if len(files := list(_FOLDER.iterdir())) > _MOST_FILES:
            for old in sorted(files, key=os.path.getmtime)[: _MOST_FILES // 2]:
                old.unlink()


class _Shelf(NullCache):
    """A file for each signature."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _file(self, signature: Any) -> str:
        return f"{self._name}-{hashlib.sha256(str(signature).encode()).hexdigest()[:8]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return fetch(self._file(signature), lambda kept: CompileResult._rebuild(context, *kept))

    def save_overload(self, signature: Any, code: CompileResult) -> None:
        if is_whole(code.library):
            store(self._file(signature), code._reduce)


def extending_modules() -> set[str]:
    """Those that have taught Numba a function or a method, by `overload` and its like."""
    templates = (*builtin_registry.functions, *builtin_registry.attributes)
    return {getattr(each, "_overload_func", each).__module__ or "numba" for each in templates}


def keep(dispatcher: Any, name: str) -> None:
    """`name` must change whenever anything that the function uses does."""
    dispatcher.py_func.__qualname__ += f"_{name}"
    dispatcher._compiler.pipeline_class, dispatcher._cache = _Sealing, _Shelf(name)
