"""The stages in order. Each is skipped if the record already holds its result."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import scipy.linalg  # noqa: F401  (loads the BLAS that the limit below must reach)
from threadpoolctl import threadpool_limits

from fastndp.methods.baselines import tune_levels
from fastndp.training import outcome
from fastndp.training.learning import Learning
from fastndp.training.pilot import run_pilot
from fastndp.training.record import Record, Training
from fastndp.training.search import run_search

_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS rounds differently on more threads. The limit is global, so the last run lifts it."""
    with _blas_lock:
        _blas_limits.append(threadpool_limits(1))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()


@one_blas_thread()
def prepare(job: Training) -> None:
    """The stages before learning."""
    record, model = job.record, job.given_model
    if "derived" not in record.facts:
        levels = tune_levels(model, job.settings.baseline, job.settings.seed)
        record.put("baseline", {"levels": levels})
        before, after = model.keys(), model.with_control_ranges(levels).keys()
        record.facts["derived"] = {key: after[key] for key in after if key not in before}
    if "weights/first" not in record.arrays:
        run_pilot(job)
        record.facts["constant"] = job.value.constant
        job.save()


def reopen(record: Record) -> None:
    """Forget what followed learning, so that more of it can be added."""
    record.drop("search")
    for name in ("last", "kept", "searched", "final"):
        record.arrays.pop(f"weights/{name}", None)
    record.facts.pop("report", None)


def complete(job: Training) -> None:
    record = job.record
    with one_blas_thread():
        prepare(job)
        if "weights/kept" not in record.arrays:
            Learning(job).run()
            job.save()
        if "weights/final" not in record.arrays:
            if job.settings.search.generations:
                run_search(job)
            outcome.select(job)
            job.save()
        if "report" not in record.facts:
            record.facts["report"] = outcome.report(job)
            job.save()
