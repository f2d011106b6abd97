"""Train every seed at every point of a grid of settings, doing only what is missing."""

import secrets
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from fastndp.core.model import ModelBase
from fastndp.errors import InputError, RunError, named
from fastndp.runs import folder as folders
from fastndp.runs.result import Run
from fastndp.settings.targets import read_target
from fastndp.support.files import Folder, locked, own_figures, path_of, replacing
from fastndp.support.machine import cores
from fastndp.support.progress import Threads, bar, logger, working
from fastndp.support.schema import parsed
from fastndp.sweeps.plan import FIGURES, TABLES, label, plan_points, run_name, seed_list
from fastndp.sweeps.results import Sweep, SweepRun
from fastndp.sweeps.task import Place, Task, pack
from fastndp.sweeps.workers import open_executor

_MARKER = ".sweep"
_WAIT_SECONDS = 0.25
_TABLE_SECONDS = 10.0


def _local_workers(workers: Any, executor: Any) -> int:
    if not isinstance(executor, Executor | str | None) or executor == "":
        raise InputError("executor: should be a concurrent.futures executor or a Dask address")
    if workers is not None and executor is not None:
        raise InputError("workers: counts local processes, so leave it out with a cluster")
    return parsed("workers", Threads, cores() if workers is None else workers)


class _Scheduler:
    """Hands out the runs that are missing, and files what comes back."""

    def __init__(self, result: Sweep) -> None:
        self.result, self.out = result, result.out
        self.token = secrets.token_hex().encode()
        self.models = {point: pack(point.model) for point in result.by_point}

    def claim(self, out: Path, overwrite: bool) -> None:
        ours = own_figures(out, FIGURES)
        taken = [out / f"{name}.png" for name in FIGURES]
        if not (out / _MARKER).exists():
            taken, ours = [*taken, *(out / name for name in TABLES)], []
        for path in (path for path in taken if path.exists() and path not in ours):
            raise InputError(
                f"{out} holds a {path.name} that no sweep wrote: move it, or choose another folder"
            )
        with replacing(out / _MARKER) as file:
            file.write(self.token)
        for path in ours:
            path.unlink()
        for entry in self.result.runs:
            try:
                if overwrite and (out / entry.folder).exists():
                    with locked(out / entry.folder):
                        folders.claim(out / entry.folder, overwrite=True)
                self._read(entry, out / entry.folder)
            except InputError as error:
                self._fail(entry, InputError(f"{error}. Remove that folder to redo the run."))
        self.result.reused = sum(entry.status == "done" for entry in self.result.runs)
        self.result.write_tables(out, last=False)

    def _read(self, entry: SweepRun, folder: Path) -> None:
        if not (folder / folders.DESCRIPTION).exists():
            return
        run = Run(*folders.read_run(folder), None)
        if run_name(run.description) != folder.name:
            raise InputError(f"{folder} now holds a run with other settings")
        if run.finished:
            entry.report, entry.checks = run.report, run.checks
            folders.write_report(folder, run.record)  # it may have been killed before that

    def _fail(self, entry: SweepRun, error: BaseException) -> None:
        entry.error = named(error)
        where = label({**entry.point.values, "seed": entry.seed})
        logger.warning("A run failed (%s): %s", where, entry.error)

    def _task(self, entry: SweepRun) -> Task:
        place = Place(self.out / entry.folder, self.out / _MARKER, self.token) if self.out else None
        return Task(entry.description, self.models[entry.point], place)

    def _file(self, entry: SweepRun, future: Future[Any]) -> None:
        try:
            sent = future.result()
            run = sent and Run(sent[0], sent[1], entry.point.model)
            if self.out is None:
                entry.run, entry.report, entry.checks = run, run.report, run.checks
                return
            if run:
                run.save(self.out / entry.folder, overwrite=True)  # at most a part of this run
            self._read(entry, self.out / entry.folder)
            if not entry.report:
                raise RunError(f"its worker finished, but {entry.folder} does not show it yet")
        except Exception as error:
            self._fail(entry, error)

    def finish(self, executor: Executor, missing: list[SweepRun]) -> None:
        running: dict[Future[Any], SweepRun] = {}
        total, next_tables = len(self.result.runs), time.monotonic()
        try:
            for entry in missing:
                try:
                    running[executor.submit(self._task(entry).run)] = entry
                except BrokenExecutor as error:
                    self._fail(entry, error)
            with bar("sweeping", total, "runs", total - len(running)) as progress:
                while running:
                    done, _ = wait(running, _WAIT_SECONDS, FIRST_COMPLETED)
                    for future in done:
                        self._file(running.pop(future), future)
                    progress.update(len(done))
                    if done and self.out and time.monotonic() >= next_tables:
                        self.result.write_tables(self.out, last=False)
                        next_tables = time.monotonic() + _TABLE_SECONDS
        finally:
            for future in running:
                future.cancel()


def sweep(
    target: ModelBase | Folder,
    /,
    grid: Mapping[str, Any] | None = None,
    *,
    seeds: int | Iterable[int] = 5,
    out: Folder | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    executor: Executor | str | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Sweep:
    """Train each seed (a number n means 1 to n) with each combination of the grid's values.

    Parameters
    ----------
    target : model, str or path
        As for `train`.
    grid : dict, optional
        Lists of values by dotted key, as in `{"model.stores": [5, 10]}`.
    seeds : int or list of int
    out : path, optional
        A folder for runs, tables and figures. Runs that it already holds are not done again.
    overwrite : bool
        Do them again.
    workers : int, optional
        Local processes; by default one a core.
    executor : concurrent.futures.Executor or str, optional
        In their place; a string is a Dask scheduler's address.
    progress : bool, optional
    **settings
        As for `train`, for every run.

    Returns
    -------
    Sweep
        A run that fails raises nothing: see its `failed`.

    Examples
    --------
    >>> grid = {"model.lead_time": [1, 2]}
    >>> result = fastndp.sweep("lost-sales", grid, seeds=2, transitions=10_000, recipe="plain")
    >>> [row["runs"] for row in result.summary]
    [2, 2]
    """
    if "seed" in settings:
        raise InputError("seed: a sweep takes seeds")
    workers, chosen = _local_workers(workers, executor), seed_list(seeds)
    points = plan_points(*read_target(target, settings), {} if grid is None else grid, len(chosen))
    path = None if out is None else path_of("out", out).absolute()
    result = Sweep([SweepRun(point, seed) for point in points for seed in chosen], path)
    scheduler = _Scheduler(result)
    with (
        working(progress),
        open_executor(executor, workers) as hands,
        locked(path) if path else nullcontext(),
    ):
        if path:
            scheduler.claim(path, overwrite)
        scheduler.finish(hands, [entry for entry in result.runs if entry.status == "waiting"])
        if path:
            result.write_tables(path)
            result.plot(path)
    return result
