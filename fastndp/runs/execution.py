"""Plan a run, and carry it out with checkpoints."""

import copy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastndp.core.adoption import adopt
from fastndp.core.model import ModelBase
from fastndp.errors import InputError
from fastndp.runs import folder as folders
from fastndp.runs.result import Run
from fastndp.settings.contenders import resolve
from fastndp.settings.targets import read_target
from fastndp.support.files import Folder, InUseError, locked, write_json
from fastndp.support.machine import provenance
from fastndp.training import pipeline
from fastndp.training.record import Record

_CHECKPOINT_SECONDS = 2.0
_CHECKPOINT_SHARE = 0.02  # of the run's time, at most
_PATIENCE_SECONDS = 60.0  # with another program that has the finished run's file open


def code_of(model: ModelBase) -> dict[str, Any] | None:
    """What a description holds of the user's code."""
    identity = model.fingerprint()
    if identity is None:
        return None
    return {
        "fingerprint": identity,
        "behaviour": model.check(),
        "changed_keys": model.changed_keys(),
        "own_baseline": model.own_baseline is not None,
    }


def plan(target: ModelBase | Folder, settings: dict[str, Any], policy: Any = None) -> Run:
    """A run that has been checked but not begun."""
    model, table = read_target(target, settings)
    model.check()
    description = {
        "format": folders.FORMAT,
        "model": model.keys(),
        "code": code_of(model),
        "reward_name": model.reward_name,
        "given_policy": policy is not None,
        "settings": resolve(model, table).table(),
        **provenance(),
    }
    run = Run(description, Record(), model)
    run.training.fixed_policy = None if policy is None else adopt(model, policy)
    return run


def _complete(run: Run, write: Callable[[], None]) -> None:
    """A checkpoint that cannot replace an open file is skipped; the last one waits its turn."""
    next_save = time.monotonic() + _CHECKPOINT_SECONDS

    def save() -> None:
        nonlocal next_save
        began = time.monotonic()
        while True:
            try:
                write()
                break
            except InUseError:
                if not run.finished:
                    break
                if time.monotonic() > began + _PATIENCE_SECONDS:
                    raise
                time.sleep(0.2)
        spent = time.monotonic() - began
        next_save = began + max(_CHECKPOINT_SECONDS, spent / _CHECKPOINT_SHARE)

    training, asked = run.training, run.training.due
    training.save, training.due = save, lambda: asked() or time.monotonic() >= next_save
    pipeline.complete(training)


def complete_in(run: Run, folder: Path) -> None:
    """Do what is left, with checkpoints in a folder whose lock the caller holds."""
    folders.write_description(folder, run.description, run.model)
    _complete(run, lambda: folders.write_checkpoint(folder, run.description, run.record))


def begin(run: Run, folder: Path | None = None, overwrite: bool = False) -> Run:
    """Carry out a run that `plan` made."""
    if folder is None:
        pipeline.complete(run.training)
        return run
    with locked(folder):
        folders.require_free(folder, overwrite)
        if overwrite:  # the last bad settings show here, while the old run is still whole
            pipeline.prepare(run.training)
        folders.claim(folder, overwrite)
        try:
            complete_in(run, folder)
        except InputError:
            if not (folder / folders.CHECKPOINT).exists():  # free it for corrected settings
                folders.claim(folder, overwrite=True)
            raise
    return run


def extend(finished: Run, folder: Path, total: int | None) -> Run:
    """The finished run stays as it is until the longer one is finished too."""
    path, record = folder / folders.EXTENSION, copy.deepcopy(finished.record)
    planned = finished.transitions
    if path.exists() and total != finished.transitions:
        begun, its_total = folders.read_checkpoint(path, finished.description)
        total = total or its_total
        if total and begun.transitions <= total:
            record, planned = begun, its_total or 0
    if total in (None, finished.transitions):
        folders.write_report(folder, finished.record)
        return finished
    if total != planned:
        record.reopen()
    description = folders.with_transitions(finished.description, total or 0)
    run = Run(description, record, finished.training.given_model)
    run.training.fixed_policy = finished.training.fixed_policy
    _complete(run, lambda: folders.write_record(path, description, record))
    write_json(folder / folders.DESCRIPTION, description)
    folders.remove_figures(folder)
    try:
        path.replace(folder / folders.CHECKPOINT)
    except PermissionError:
        raise InUseError(f"close {folder / folders.CHECKPOINT}, and resume again") from None
    folders.write_report(folder, record)
    return run
