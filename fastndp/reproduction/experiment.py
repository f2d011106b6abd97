"""Train every method with every seed, on all cores, and write what was found."""

import json
import threading
from collections.abc import Mapping
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

from fastndp.errors import InputError
from fastndp.reproduction.findings import (
    BASELINE,
    EXPLORING,
    GREEDY,
    LINEAR,
    OURS,
    Costs,
    findings,
    validate,
)
from fastndp.runs import folder as folders
from fastndp.runs.execution import begin, complete_in, plan
from fastndp.runs.result import Run
from fastndp.support.files import OVERWRITE, Folder, locked, own_figures, path_of, write_json
from fastndp.support.machine import one_blas_thread
from fastndp.support.progress import bar, thread_count, working
from fastndp.sweeps.plan import seed_list
from fastndp.training import pipeline

METHODS = {GREEDY: "paper", EXPLORING: "paper-epsilon", LINEAR: "paper-linear", OURS: "paper-ridge"}
_TABLE, _FIGURES = "table.json", ("weights", "learning", "convergence")

Seed = dict[str, tuple[Run, Path]]  # each method's run, and its folder


def _planned(folder: Path, settings: Mapping[str, Any], seeds: Any, ours: bool) -> list[Seed]:
    if seeds is not None and "seed" in settings:
        raise InputError("seeds: give these or a seed, not both")
    presets = {name: preset for name, preset in METHODS.items() if ours or name != OURS}
    places: dict[Path, dict[str, int]] = {folder: {}}
    if seeds is not None:
        places = {folder / f"seed-{seed}": {"seed": seed} for seed in seed_list(seeds)}
    return [
        {name: (plan(each, {**settings, **seed}), place / each) for name, each in presets.items()}
        for place, seed in places.items()
    ]


def _taken_up(run: Run, place: Path) -> Run:
    """As far as it came before, if that was in the same experiment."""
    if not (place / folders.DESCRIPTION).exists():
        folders.require_free(place, overwrite=False)
        return run
    saved = Run(*folders.read_run(place), run.model)
    then, now = (
        {"model": e.description["model"], **e.description["settings"]} for e in (saved, run)
    )
    for key in (key for key in now | then if now.get(key) != then.get(key)):
        raise InputError(
            f"{place} already holds a run, and its setting of {key} differs: choose another "
            f"folder, or {OVERWRITE}"
        )
    return saved


def _is_our_table(path: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        return {"table", "claims"} <= set(json.loads(path.read_bytes()))
    return False


def _claim(folder: Path, seeds: list[Seed], kind: str, overwrite: bool) -> None:
    """Refuse to replace a stranger's file, and remove what an earlier experiment left."""
    for seed in seeds:
        for name, (run, place) in seed.items():
            if overwrite:
                folders.require_free(place, overwrite)
            else:
                seed[name] = _taken_up(run, place), place
    first = f"{METHODS[GREEDY]}/{folders.DESCRIPTION}"
    is_ours = any([*folder.glob(first), *folder.glob(f"seed-*/{first}")])
    tables = [folder / _TABLE] * _is_our_table(folder / _TABLE)
    ours = own_figures(folder, _FIGURES) + tables if is_ours else []
    for path in (folder / _TABLE, *(folder / f"{name}.{kind}" for name in _FIGURES)):
        if path.exists() and path not in ours:
            raise InputError(f"{path} is not ours to replace: move it, or choose another folder")
    for path in ours:
        path.unlink(missing_ok=True)


def _tune_once(seed: Seed) -> None:
    first, *others = (run.training for run, _ in seed.values())
    pipeline.tune(first)
    for record in (training.record for training in others):
        record.levels, record.derived_keys = first.record.levels, first.record.derived_keys
        record.timescale = first.record.timescale


def _train(seeds: list[Seed]) -> list[dict[str, Costs]]:
    """Kernels release the interpreter's lock, so threads use all cores, and start at once."""
    stopping, costs = threading.Event(), [dict[str, Costs]() for _ in seeds]
    runs = [run for seed in seeds for run, _ in seed.values()]
    threads = max(thread_count() // len(runs), 1)

    def stop_if_asked() -> bool:
        if stopping.is_set():
            raise KeyboardInterrupt
        return False

    def work(at: int, name: str) -> None:
        run, place = seeds[at][name]
        run.training.due = stop_if_asked
        with working(progress=False, threads=threads):
            if run.record.first_weights is None:
                begin(run, place, overwrite=True)
            else:
                with locked(place):
                    complete_in(run, place)
            costs[at][name] = validate(run, run.policy)
            if name == LINEAR and run.baseline:  # the quickest method
                costs[at][BASELINE] = validate(run, run.baseline)

    pool, running = ThreadPoolExecutor(thread_count()), set()
    try:
        for at, seed in enumerate(seeds):
            _tune_once(seed)
            running |= {pool.submit(work, at, name) for name in seed}
        with bar("learning", sum(run.training.transitions for run in runs), "transitions") as shown:
            while running:
                finished, running = wait(running, 0.2, FIRST_EXCEPTION)
                shown.update(sum(run.transitions for run in runs) - shown.n)
                for each in finished:
                    each.result()
    finally:
        stopping.set()
        pool.shutdown(cancel_futures=True)
    return costs


def _draw(runs: Mapping[str, list[Run]], folder: Path, kind: str, log: bool) -> list[str]:
    from fastndp.figures.canvas import save
    from fastndp.figures.convergence import convergence_figure
    from fastndp.figures.run import learning_figure, weights_figure

    curves = {name: [run.curves for run in seeds] for name, seeds in runs.items()}
    figures = {"weights": weights_figure({name: each[0] for name, each in curves.items()}, log)}
    if len(runs[GREEDY]) > 1:  # their centres differ, so their weights cannot be compared
        figures["weights"].suptitle(f"The first seed, {runs[GREEDY][0].settings.seed}")
    if runs[GREEDY][0].checks:
        figures["learning"] = learning_figure(curves, log=log)
    if all(run.convergence for seeds in runs.values() for run in seeds):
        figures["convergence"] = convergence_figure(curves)
    return [str(save(figure, folder, name, kind)) for name, figure in figures.items()]


def reproduce(
    out: Folder,
    settings: Mapping[str, Any] | None = None,
    *,
    seeds: Any = None,
    ours: bool = True,
    log: bool = False,
    overwrite: bool = False,
    progress: bool | None = None,
    threads: int | None = None,
    format: str = "png",
) -> dict[str, Any]:
    """Repeat the experiment of Patrinos and Sarimveis (2005).

    Parameters
    ----------
    out : path
        A folder for the runs, three figures and `table.json`. Runs that it holds from the
        same experiment are used, so you can go on, add seeds or draw again.
    settings : dict, optional
        Changes to all the presets, such as `{"transitions": 1e8}`.
    seeds : int or list of int, optional
        A count or a list. Each seed's runs are then in a folder of their own.
    ours : bool
        Whether to run our change to the method beside the paper's three.
    log : bool
        Whether to draw the weights and the learning on a logarithmic axis of transitions.
    overwrite, progress, threads
        As for `train`.
    format : "png", "pdf" or "svg"

    Returns
    -------
    dict
        Their Table 2 as `table`, a verdict on each of their `claims`, and `ours`. Figures are
        medians over the seeds, and `seeds` has the same for each one alone.

    Examples
    --------
    >>> short = {"transitions": 10_000, "baseline": {"search": "pattern"}}
    >>> [row["method"] for row in fastndp.reproduce("paper", short)["table"]]
    ['s-type', 'RBF', 'RBF, ε-greedy', 'linear']
    """
    from fastndp.figures.canvas import known_format

    folder, kind = path_of("out", out), known_format(format)
    planned = _planned(folder, settings or {}, seeds, ours)
    with working(progress, threads), locked(folder), one_blas_thread():
        _claim(folder, planned, kind, overwrite)
        costs = _train(planned)
        runs = {name: [seed[name][0] for seed in planned] for name in planned[0]}
        report = findings(runs, costs)
        report["seeds"] = [
            {"seed": seed[GREEDY][0].settings.seed}
            | findings({name: [run] for name, (run, _) in seed.items()}, [own])
            for seed, own in zip(planned, costs, strict=True)
        ]
        report["figures"] = _draw(runs, folder, kind, log)
        write_json(folder / _TABLE, report)
    return report
