"""Progress bars, and the number of threads, for the work inside a `with` block."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import psutil
from tqdm import tqdm

from fastndp.errors import InputError

_shown: ContextVar[bool] = ContextVar("shown", default=True)
_threads: ContextVar[int | None] = ContextVar("threads", default=None)


@contextmanager
def working(progress: bool | None = None, threads: int | None = None) -> Iterator[None]:
    """None keeps what an enclosing block chose."""
    if threads is not None and not (isinstance(threads, int) and 1 <= threads <= 4096):
        raise InputError(f"threads: should be a whole number from 1 to 4096 (got {threads!r})")
    shown = _shown.set(_shown.get() if progress is None else progress)
    count = _threads.set(threads or _threads.get())
    try:
        yield
    finally:
        _shown.reset(shown)
        _threads.reset(count)


def cores() -> int:
    """The cores that this process may use: a batch job is often given only some."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


def thread_count() -> int:
    return _threads.get() or cores()


def bar(label: str | None, total: int, unit: str, done: int = 0) -> tqdm:
    """On standard error, once the work has lasted a second. No label, no bar."""
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=f" {unit}",
        unit_scale=total >= 10_000,
        delay=1,
        mininterval=0.5,
        leave=False,
        disable=label is None or not _shown.get(),
    )
