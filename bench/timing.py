"""Interleaved timing, and the rows that every section returns."""

import statistics
import time
from collections.abc import Callable
from typing import Any

from fastndp.progress import working
from fastndp.run import plan
from fastndp.training import pipeline
from fastndp.training.learning import Learning
from fastndp.training.record import Job
from fastndp_kernels import loop

Row = dict[str, Any]
Timer = Callable[[], float]  # does some work, and returns its seconds a unit


def row(work: str, ours: float, peer: str, theirs: float, target: float, **more: Any) -> Row:
    """The target is met if `ratio`, their time over ours, reaches it."""
    times = {"ours": ours, "peer": peer, "theirs": theirs}
    return {"work": work, **times, "ratio": theirs / ours, "target": target, **more}


def interleave(*timers: Timer, rounds: int) -> list[float]:
    """Each side's median. They take turns, so that a noisy spell falls on all."""
    times = [[timer() for timer in timers] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def seconds(work: Callable[[], Any], clock: Callable[[], float] = time.perf_counter) -> float:
    began = clock()
    work()
    return clock() - began


def paced(advance: Callable[[int], Any], duration: float) -> Timer:
    """Warms `advance(count)` up, and times as many units as take about `duration` of CPU."""
    advance(1)
    count = 1

    def timer() -> float:
        return seconds(lambda: advance(count), time.process_time) / count

    while (each := timer()) * count < duration / 4:
        count *= 3
    count = max(1, round(duration / each))
    return timer


def prepared(target: Any, **settings: Any) -> Job:
    """A run that is ready to learn."""
    job = plan(target, settings)._job
    with working(progress=False):
        pipeline.prepare(job)
    return job


class Ours:
    """The loop that `fastndp train` runs."""

    def __init__(self, job: Job, duration: float) -> None:
        self.sim = Learning(job).sim
        self.timer = paced(lambda count: loop.advance(self.sim, count), duration)

    @property
    def candidates(self) -> float:
        return self.sim.listed / self.sim.time


def require(same: Any, what: str) -> None:
    if not same:
        raise AssertionError(f"the answers differ: {what}")
