"""Where the learning loop spends its time, and how near the machine's limit it runs."""

import itertools
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numba.core import event

from fastndp.core.model import ModelBase
from fastndp.core.operations import Operations
from fastndp.profiling.text import profile_text
from fastndp.runs.execution import plan
from fastndp.support.files import Folder, path_of
from fastndp.support.machine import one_blas_thread, provenance
from fastndp.support.progress import bar, working
from fastndp.training import pipeline
from fastndp.training.learning import Learning
from fastndp_kernels.lowlevel import peak

_LEAST_SECONDS = 1.0  # of the unsampled loop
_TURN_SECONDS = 0.05
_SAMPLE_GAP = 1e-4
_PEAK_ROUNDS, _PEAK_TRIES = 500_000, 25


@dataclass(frozen=True, repr=False)
class Profile:
    """`report` is what `fastndp profile --json` prints. Print this for the table."""

    report: dict[str, Any]

    def __repr__(self) -> str:
        return profile_text(self.report)

    def plot(self, folder: Folder, *, format: str = "png") -> Path:
        """Draw the stages into a folder, as "png", "pdf" or "svg"."""
        from fastndp.profiling.figure import draw_profile

        return draw_profile(self.report, path_of("folder", folder), format)


def measure_peak() -> dict[str, float]:
    """One core's operations a second, in each precision: the best of many short tries."""
    rates = {}
    for name, function, values in (
        ("double", peak.doubles, np.zeros(peak.CHAINS * peak.DOUBLE_LANES)),
        ("single", peak.singles, np.zeros(peak.CHAINS * peak.SINGLE_LANES, np.float32)),
    ):
        times = []
        for _ in range(_PEAK_TRIES):
            began = time.perf_counter()
            function(values, _PEAK_ROUNDS)  # type: ignore[arg-type]
            times.append(time.perf_counter() - began)
        rates[name] = 2 * len(values) * _PEAK_ROUNDS / min(times)
    return rates


@contextmanager
def _compilation() -> Iterator[dict[str, Any]]:
    """Filled in afterwards. Numba holds its lock to compile, and also to load from the cache."""
    found: dict[str, Any] = {"seconds": 0.0, "cache_seconds": 0.0}
    with (
        event.install_timer("numba:compiler_lock", lambda s: found.update(cache_seconds=s)),
        event.install_timer("numba:compile", lambda s: found.update(seconds=s)),
        event.install_recorder("numba:compile") as recorder,
    ):
        yield found
    found["cache_seconds"] = max(found["cache_seconds"] - found["seconds"], 0.0)
    # Helpers are never cached by themselves, and users' functions compile some of them.
    compiled = {each.data["dispatcher"] for _, each in recorder.buffer}
    found["kernels_compiled"] = sum(each.stats.cache_path is not None for each in compiled)
    found["from_cache"] = not found["kernels_compiled"]


@contextmanager
def _sampling(learning: Learning, counts: list[int]) -> Iterator[None]:
    """The kernel frees the interpreter, so another thread can look at its stage as it runs."""
    stopped = False

    def look() -> None:
        while True:
            time.sleep(_SAMPLE_GAP)
            if stopped:
                return
            counts[learning.stage] += 1

    thread = threading.Thread(target=look, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped = True
        thread.join()


def _time_twins(
    plain: Learning, watched: Learning, transitions: int
) -> tuple[float, float, list[int]]:
    """The CPU seconds of each, as they take turns at the same transitions; and the samples."""
    counts, plain_seconds, watched_seconds = [0] * len(plain.stages), 0.0, 0.0
    count, first = 256, plain.time
    with bar("profiling" if transitions else None, transitions, "transitions") as progress:
        while plain_seconds < _LEAST_SECONDS or plain.time - first < transitions or not any(counts):
            began = time.thread_time()
            sum(plain.advance(plain.time + count))
            plain_seconds += (spent := time.thread_time() - began)
            with _sampling(watched, counts):
                began = time.thread_time()
                sum(watched.advance(plain.time))
                watched_seconds += time.thread_time() - began
            progress.update(count)
            count *= 2 if spent < _TURN_SECONDS else 1
    return plain_seconds, watched_seconds, counts


def _arithmetic(work: Operations | None, seconds: float, rates: dict[str, float]) -> dict[str, Any]:
    if work is None or not seconds:
        return dict.fromkeys(("operations", "operations_per_second", "share_of_peak"))
    at_peak = work.double / rates["double"] + work.single / rates["single"]
    return {
        "operations": work.double + work.single,
        "operations_per_second": (work.double + work.single) / seconds,
        "share_of_peak": at_peak / seconds,
    }


def profile(
    target: ModelBase | Folder, /, *, progress: bool | None = None, **settings: Any
) -> Profile:
    """Time the stages of the loop that `train` would run with these settings, on one core.

    Parameters
    ----------
    target, progress, **settings
        As for `train`. The loop runs for a second, or for `transitions` if given and longer.

    Returns
    -------
    Profile
        Print it for a table. It also has `report` and `plot(folder)`.

    Examples
    --------
    >>> list(fastndp.profile("lost-sales").report["stages"])
    ['candidates', 'scoring', 'update', 'noise']
    """
    with working(progress), one_blas_thread():
        with _compilation() as compilation:
            training = plan(target, settings).training
            pipeline.prepare(training)
            with working(threads=1):
                plain, watched = pipeline.learning_of(training), pipeline.learning_of(training)
            for twin, until in itertools.product((plain, watched), (1, 2)):  # so that all compiles
                sum(twin.advance(until))
        least = training.transitions if "transitions" in settings else 0
        plain_seconds, watched_seconds, counts = _time_twins(plain, watched, least)
    transitions, rates = plain.time, measure_peak()
    (candidates, work), stages = plain.operations(), {}
    for name, count in zip(plain.stages, counts, strict=True):
        share = count / sum(counts)
        seconds = share * watched_seconds / transitions
        stages[name] = {
            "seconds": seconds,
            "share": share,
            **_arithmetic(work[name], seconds, rates),
        }
    table = training.settings.table()
    return Profile(
        {
            "model": training.model.name,
            "learner": table["learner"]["kind"],
            "feature_kinds": [each["kind"] for each in table["features"]],
            "features": training.value.size,
            "transitions": transitions,
            "candidates_per_step": candidates,
            "stages": stages,
            "stages_seconds": watched_seconds / transitions,
            "loop_seconds": plain_seconds / transitions,
            "samples": sum(counts),
            "compile": compilation,
            "vector_bits": peak.VECTOR_BITS,
            "peak_operations_per_second": rates,
            "machine": provenance()["machine"],
        }
    )
