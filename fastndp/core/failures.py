"""Word what a kernel raised, and call Python from a kernel."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from fastndp.errors import DivergedError, InputError, RunError, named
from fastndp_kernels.engine import loop
from fastndp_kernels.engine.actions import CallbackError

_kept = threading.local()


def shown(point: np.ndarray) -> str:
    numbers = [f"{number:.10g}" for number in np.ravel(point)]
    return f"[{', '.join(numbers if len(numbers) <= 120 else [*numbers[:100], '...'])}]"


class kernel_errors:  # a class, because it is entered for every call of a policy
    """Enter it on the kernel's own thread. Only users' functions raise anything but divergence."""

    def __init__(self, sim: loop.Simulation | None = None) -> None:
        self._sim = sim

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: Any) -> None:
        if isinstance(error, CallbackError):
            raise _kept.error from _kept.error.__cause__
        if isinstance(error, loop.DivergenceError):
            raise DivergedError(str(error)) from None
        if isinstance(error, Exception) and not isinstance(error, InputError | RunError):
            raise RunError(
                f"one of your functions failed{self._place()}: {named(error)}"
            ) from error

    def _place(self) -> str:
        if self._sim is None:
            return ""
        if loop.STAGES[self._sim.stage] == "noise":
            return f" after the post-decision state {shown(self._sim.policy.menu.post)}"
        return f" in the state {shown(self._sim.state)}"


def callback(function: Callable[..., None], *sizes: int, fails: bool = False) -> tuple[Any, int]:
    """Something to keep alive, and the address at which a kernel can call `function` on arrays.

    An error is kept for `kernel_errors`. Unless it always `fails`, a last argument flags that.
    """
    arrays = [ctypes.POINTER(ctypes.c_double * size) for size in sizes]

    def entered(*pointers: Any) -> None:
        failed = False
        try:
            function(*(np.frombuffer(each.contents) for each in pointers[: len(sizes)]))
        except BaseException as error:  # Ctrl-C too: ctypes would swallow it
            _kept.error, failed = error, True
        if not fails:
            pointers[-1][0] = failed

    flag = [] if fails else [ctypes.POINTER(ctypes.c_int64)]
    pointer = ctypes.CFUNCTYPE(None, *arrays, *flag)(entered)
    return pointer, ctypes.cast(pointer, ctypes.c_void_p).value or 0
