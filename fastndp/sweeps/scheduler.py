"""Train every seed at every point of a grid of settings, doing only what is missing."""

import logging
import secrets
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from fastndp.core.model import ModelBase
from fastndp.errors import InputError, RunError
from fastndp.runs import folder as folders
from fastndp.runs.api import Folder, Run
from fastndp.settings.targets import read_target
from fastndp.support.progress import bar, cores, working
from fastndp.support.schema import PositiveCount, named_errors
from fastndp.sweeps.plan import label, plan_points, run_name, seed_list
from fastndp.sweeps.results import FIGURES, TABLES, Sweep, SweepRun
from fastndp.sweeps.task import Place, Task, pack
from fastndp.sweeps.workers import describe_failure, open_executor

_MARKER = ".sweep"
_WAIT_SECONDS = 0.25
_TABLE_SECONDS = 10.0


def _local_workers(workers: Any, executor: Any) -> int:
    if not isinstance(executor, Executor | str | None) or executor == "":
        raise InputError("executor: should be a concurrent.futures executor or a Dask address")
    if workers is not None and executor is not None:
        raise InputError("workers: counts local processes, so leave it out with a cluster")
    with named_errors("workers"):
        count = TypeAdapter(Annotated[PositiveCount, Field(le=4096)])
        return count.validate_python(cores() if workers is None else workers)


class _Scheduler:
    """Hands out the runs that are missing, and files what comes back."""

    def __init__(self, result: Sweep) -> None:
        self.result, self.out = result, result.out
        self.token = secrets.token_hex().encode()
        self.models = {point: pack(point.model) for point in result.by_point}

    def claim(self, out: Path, overwrite: bool) -> None:
        taken = [name for name in (*TABLES, *FIGURES) if (out / name).exists()]
        if taken and not (overwrite or (out / _MARKER).exists()):
            raise InputError(
                f"{out} holds a {taken[0]} that no sweep wrote: "
                "choose another folder, or ask to overwrite"
            )
        with folders.replacing(out / _MARKER) as file:
            file.write(self.token)
        for name in taken:
            (out / name).unlink()
        for trial in self.result.trials:
            try:
                if overwrite and (out / trial.folder).exists():
                    with folders.locked(out / trial.folder):
                        folders.claim(out / trial.folder, overwrite=True)
                self._read(trial, out / trial.folder)
            except InputError as error:
                self._fail(trial, InputError(f"{error}. Remove that folder to redo the run."))
        self.result.reused = sum(trial.status == "done" for trial in self.result.trials)
        self.result.write_tables(out)

    def _read(self, trial: SweepRun, folder: Path) -> None:
        if not (folder / folders.DESCRIPTION).exists():
            return
        description = folders.read_description(folder)
        run = Run(description, folders.read_record(folder, description), None)
        if run_name(description) != folder.name:
            raise InputError(f"{folder} now holds a run with other settings")
        if run.finished:
            trial.report, trial.checks = run.report, run.checks
            if not (folder / folders.REPORT).exists():  # killed between its last two files
                folders.write_json(folder / folders.REPORT, run.report)

    def _fail(self, trial: SweepRun, error: BaseException) -> None:
        trial.error = describe_failure(error)
        where = label({**trial.point.values, "seed": trial.seed})
        logging.getLogger("fastndp").warning("A run failed (%s): %s", where, trial.error)

    def _task(self, trial: SweepRun) -> Task:
        place = Place(self.out / trial.folder, self.out / _MARKER, self.token) if self.out else None
        return Task(trial.description, self.models[trial.point], place)

    def _file(self, trial: SweepRun, future: Future[Any]) -> None:
        try:
            sent = future.result()
            run = sent and Run(sent[0], sent[1], trial.point.model)
            if self.out is None:
                trial.run, trial.report, trial.checks = run, run.report, run.checks
                return
            if run:
                run.save(self.out / trial.folder, overwrite=True)  # at most a part of this run
            self._read(trial, self.out / trial.folder)
            if not trial.report:
                raise RunError(f"its worker finished, but {trial.folder} does not show it yet")
        except Exception as error:
            self._fail(trial, error)

    def finish(self, executor: Executor, missing: list[SweepRun]) -> None:
        running: dict[Future[Any], SweepRun] = {}
        total, next_tables = len(self.result.trials), time.monotonic()
        try:
            for trial in missing:
                try:
                    running[executor.submit(self._task(trial).run)] = trial
                except BrokenExecutor as error:
                    self._fail(trial, error)
            with bar("sweeping", total, "runs", total - len(running)) as progress:
                while running:
                    done, _ = wait(running, _WAIT_SECONDS, FIRST_COMPLETED)
                    for future in done:
                        self._file(running.pop(future), future)
                    progress.update(len(done))
                    if done and self.out and time.monotonic() >= next_tables:
                        self.result.write_tables(self.out)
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

    The grid's keys are dotted, as in `{"model.stores": [5, 10]}`; `settings` apply to every run.
    Runs go to `workers` local processes (default: one a core) or to `executor`, which may be a
    Dask scheduler's address. With `out`, runs, tables and figures are saved there, and runs that
    it already holds are not done again. A run that fails raises nothing: see `Sweep.failed`.
    """
    if "seed" in settings:
        raise InputError("seed: a sweep takes seeds")
    workers, chosen = _local_workers(workers, executor), seed_list(seeds)
    points = plan_points(*read_target(target, settings), {} if grid is None else grid, len(chosen))
    path = None if out is None else Path(out).expanduser().absolute()
    result = Sweep([SweepRun(point, seed) for point in points for seed in chosen], path)
    scheduler = _Scheduler(result)
    with (
        working(progress),
        open_executor(executor, workers) as hands,
        folders.locked(path) if path else nullcontext(),
    ):
        if path:
            scheduler.claim(path, overwrite)
        scheduler.finish(hands, [trial for trial in result.trials if trial.status == "waiting"])
        if path:
            result.write_tables(path)
            result.plot(path)
    return result
