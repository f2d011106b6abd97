"""Name a mistake in a user's function, in the user's terms."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastndp.core.failures import shown
from fastndp.core.summary import CompiledSummary
from fastndp.errors import InputError, named
from fastndp_kernels.lowlevel.arrays import Floats
from fastndp_kernels.lowlevel.structs import run_closure


class _Mistake(Exception):
    pass


def require(holds: Any, mistake: str) -> None:
    if not holds:
        raise _Mistake(mistake)


@contextmanager
def blaming(role: str, given: Floats | None = None, sizes: str = "") -> Iterator[None]:
    """Also makes sure that the function leaves its input alone."""
    before = None if given is None else given.copy()
    try:
        yield
        require(given is None or np.array_equal(given, before), "changed its input array")  # type: ignore[arg-type]
        return
    except _Mistake as error:
        mistake = str(error)
    except IndexError:
        mistake = f"used an index beyond the end of an array{sizes}"
    except Exception as error:
        shapes = sizes if "slice" in str(error) or "shape" in str(error) else ""
        mistake = f"failed: {named(error)}{shapes}"
    where = "" if before is None else f", given {shown(before)}"
    raise InputError(f"model: {role} {mistake}{where}")


def require_filled(values: np.ndarray, what: str) -> None:
    """Outputs are filled with NaN beforehand, so this also finds what was never written."""
    if bad := np.argwhere(~np.isfinite(values)).tolist():
        raise _Mistake(f"left {what}[{bad[0][-1]}] unset, NaN or infinite")


def check_summary(name: str, summary: CompiledSummary, posts: Any) -> None:
    unguarded = summary.encode.data.summary  # type: ignore[attr-defined]
    sizes = f" (post has {len(posts[0])} numbers and out {summary.size})"
    for post in posts:
        with blaming(f"summary {name!r}", post, sizes):
            out = np.zeros(summary.size)
            run_closure(unguarded, post, out)
            require_filled(out, "out")
