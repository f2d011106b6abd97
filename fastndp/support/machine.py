"""What this process may use of the machine, and what it runs on."""

import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil
import threadpoolctl

_CONTROL_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# By the controller that /proc/self/cgroup names, which is empty in version 2.
_MEMORY_FILES = {
    "": ("memory.max", "anon"),
    "memory": ("memory.limit_in_bytes", "total_rss"),
}
_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@cache
def cores() -> int:
    """Those that this process may use: a container or batch job is often given only some."""
    import loky

    return int(loky.cpu_count())


def available_memory() -> int:
    """In bytes: the least that the machine, or any control group around this process, has left."""
    left = [psutil.virtual_memory().available]
    for folder, limit, used in _memory_limits():
        words = (folder / "memory.stat").read_text().split()
        left.append(limit - int(words[words.index(used) + 1]))
    return max(min(left), 1)


@cache
def _memory_limits() -> list[tuple[Path, int, str]]:
    """Each limited group's folder, its limit, and its word for the memory in use."""
    limits = []
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, name = line.split(":", 2)
        own = Path(name.lstrip("/"))
        for group in (own, *own.parents) if controller in _MEMORY_FILES else ():
            folder, (limit, used) = _CONTROL_GROUPS / controller / group, _MEMORY_FILES[controller]
            with suppress(OSError, ValueError):  # no such group here, or its limit is "max"
                limits.append((folder, int((folder / limit).read_text()), used))
    return [each for each in limits if each[1] < psutil.virtual_memory().total]


def provenance() -> dict[str, Any]:
    import llvmlite.binding as llvm

    packages = ("fastndp", "numba", "llvmlite", "numpy", "scipy", "cmaes")
    return {
        "versions": {"python": platform.python_version(), **{p: version(p) for p in packages}},
        "machine": {
            "system": platform.system(),
            "architecture": platform.machine(),
            "cpu": llvm.get_host_cpu_name(),
            "cores": cores(),
        },
    }


class _Accelerate(threadpoolctl.LibController):
    """Apple's BLAS, which threadpoolctl does not know. It has one thread, or its own choice."""

    user_api, internal_api = "blas", "accelerate"
    filename_prefixes, check_symbols = ("libblas",), ("BLASSetThreading",)

    def get_num_threads(self) -> int:
        return 1 if self.dynlib.BLASGetThreading() else max(os.cpu_count() or 2, 2)

    def set_num_threads(self, num_threads: int) -> None:
        self.dynlib.BLASSetThreading(int(num_threads == 1))

    def get_version(self) -> None:
        return None


threadpoolctl.register(_Accelerate)


@contextmanager
def _controlling_blas() -> Iterator[None]:
    """threadpoolctl ignores all threads but the last to set a limit, until that one lets go."""
    with _blas_lock:
        threadpoolctl.OpenBLASController.clear_controlling_thread(force=True)
        try:
            yield
        finally:
            threadpoolctl.OpenBLASController.clear_controlling_thread()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS rounds differently on more threads. The limit is global, so the last run lifts it."""
    import scipy.linalg  # noqa: F401  (loads the BLAS that the limit must reach)

    with _controlling_blas():
        _blas_limits.append(threadpoolctl.threadpool_limits(1))
    try:
        yield
    finally:
        with _controlling_blas():
            _blas_limits.pop().restore_original_limits()
