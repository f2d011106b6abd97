"""Progress reports, and the number of threads, for the work inside a `with` block."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Annotated, Any

from pydantic import Field
from tqdm import tqdm

from fastndp.support.machine import cores
from fastndp.support.schema import PositiveCount, parsed

logger = logging.getLogger("fastndp")
Threads = Annotated[PositiveCount, Field(le=4096)]

_LINE_SECONDS = 30.0
_shown: ContextVar[bool] = ContextVar("shown", default=True)
_threads: ContextVar[int | None] = ContextVar("threads", default=None)


@contextmanager
def working(progress: bool | None = None, threads: int | None = None) -> Iterator[None]:
    """None keeps what an enclosing block chose."""
    threads = None if threads is None else parsed("threads", Threads, threads)
    shown = _shown.set(_shown.get() if progress is None else progress)
    count = _threads.set(threads or _threads.get())
    try:
        yield
    finally:
        _shown.reset(shown)
        _threads.reset(count)


def thread_count() -> int:
    return _threads.get() or cores()


class _Lines(tqdm):
    """For a log file: a plain line now and then, with nothing to move the cursor."""

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None:
            print(self, file=sys.stderr, flush=True)
        return False


def bar(label: str | None, total: int | None, unit: str, done: int = 0) -> tqdm:
    """On standard error, once the work has lasted a while. No label, no bar."""
    options: dict[str, Any] = {"delay": 1, "mininterval": 0.5}
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    if not on_terminal:
        options = dict.fromkeys(("delay", "mininterval", "maxinterval"), _LINE_SECONDS)
        whole = " of {total_fmt}" * (total is not None)
        options["bar_format"] = "{desc}: {n_fmt}" + whole + "{unit} in {elapsed}"
    return (tqdm if on_terminal else _Lines)(
        desc=label,
        total=total,
        initial=done,
        unit=f" {unit}",
        unit_scale=total is None or total >= 10_000,
        leave=False,
        disable=label is None or not _shown.get() or sys.stderr is None,
        **options,
    )
