"""A run's folder. docs/runs.md describes the format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from fastndp.core.model import ModelBase
from fastndp.errors import InputError
from fastndp.runs import format_1, format_2
from fastndp.support.files import OVERWRITE, own_figures, replacing, write_json
from fastndp.training.record import Record

FORMAT = 2
DESCRIPTION, CHECKPOINT, REPORT = "run.json", "checkpoint.npz", "report.json"
EXTENSION = "extension.npz"  # a longer run under way, beside the finished one
DATA = "fastndp-data.npz"  # if the model has any
FIGURES = ("weights", "learning", "convergence", "policy")
_DESCRIPTION_KEYS = "format model code reward_name given_policy settings versions machine"
_READERS = {1: format_1.read, 2: format_2.read}
Description = dict[str, Any]


def _holds_run(folder: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        return set(_DESCRIPTION_KEYS.split()) <= set(
            json.loads((folder / DESCRIPTION).read_bytes())
        )
    return False


def require_free(folder: Path, overwrite: bool) -> None:
    """Refuse a folder in which a new run would replace what it must not."""
    taken = [
        name
        for name in (DESCRIPTION, CHECKPOINT, EXTENSION, REPORT, DATA)
        if (folder / name).exists()
    ]
    if taken and not _holds_run(folder):
        raise InputError(
            f"{folder} holds a {taken[0]} that is not part of a run: move it, or write elsewhere"
        )
    if taken and not overwrite:
        raise InputError(
            f"{folder} already holds a run: resume it, choose another folder, or {OVERWRITE}"
        )


def claim(folder: Path, overwrite: bool) -> None:
    """Make a locked folder ready for a new run. Only a run's own files are ever removed."""
    require_free(folder, overwrite)
    if _holds_run(folder):
        remove_figures(folder)
    for name in (REPORT, EXTENSION, CHECKPOINT, DATA, DESCRIPTION):
        (folder / name).unlink(missing_ok=True)


def remove_figures(folder: Path) -> None:
    for figure in own_figures(folder, FIGURES):
        figure.unlink()


def write_description(folder: Path, description: Description, model: ModelBase | None) -> None:
    """And the model's data, unless it is there: it never changes."""
    write_json(folder / DESCRIPTION, description)
    if model and not (folder / DATA).exists() and (data := model.data()):
        with replacing(folder / DATA) as file:
            np.savez(file, **data)  # type: ignore[arg-type]


def write_record(path: Path, description: Description, record: Record) -> None:
    arrays, facts = format_2.written(record)
    facts["made_with"] = {key: description[key] for key in ("format", "model", "settings")}
    with replacing(path) as file:
        np.savez(file, facts=np.array(json.dumps(facts).encode()), **arrays)  # type: ignore[arg-type]


def write_report(folder: Path, record: Record) -> None:
    """Bring the copy in line with the record."""
    path = folder / REPORT
    if record.report is None:
        path.unlink(missing_ok=True)
        return
    with suppress(OSError, ValueError):
        if json.loads(path.read_bytes()) == record.report:
            return
    write_json(path, record.report)


def write_checkpoint(folder: Path, description: Description, record: Record) -> None:
    write_record(folder / CHECKPOINT, description, record)
    write_report(folder, record)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except MemoryError:
        raise
    except Exception as error:  # what a reader raises depends on which byte is wrong
        raise InputError(f"{path} is damaged: {error}") from None


def read_description(folder: Path) -> Description:
    """In today's format, whichever it was written in."""
    path = folder / DESCRIPTION
    if not path.is_file():
        raise InputError(f"{folder} holds no run: it has no {DESCRIPTION}")
    with _reading(path):
        description = json.loads(path.read_bytes())
        if description["format"] <= FORMAT:
            if missing := set(_DESCRIPTION_KEYS.split()) - description.keys():
                raise ValueError(f"it lacks {', '.join(sorted(missing))}")
            return _upgraded(description)
    raise InputError(
        f"{folder} is in format {description['format']}, newer than this fastndp's "
        f"({FORMAT}): upgrade fastndp"
    )


def _upgraded(description: Description) -> Description:
    is_first = description.get("format", 1) == 1
    return {**(format_1.upgraded(description) if is_first else description), "format": FORMAT}


def with_transitions(description: Description, transitions: int | None) -> Description:
    """None leaves them to a race."""
    settings = {**description["settings"], "transitions": transitions}
    return {**description, "settings": {k: v for k, v in settings.items() if v is not None}}


def read_checkpoint(path: Path, description: Description) -> tuple[Record, int | None]:
    """The record, and the transitions in all that its run was to make."""
    with _reading(path), np.load(path, allow_pickle=False) as archive:
        if damaged := archive.zip.testzip():
            raise ValueError(f"{damaged} fails its checksum")
        arrays = dict(archive)
        facts = json.loads(arrays.pop("facts").item())
        made_with = facts["made_with"]
        record = _READERS[made_with.get("format", 1)](arrays, facts, made_with["settings"])
        total = made_with["settings"].get("transitions")
    with _reading(path.with_name(DESCRIPTION)):
        made_with = with_transitions(
            _upgraded(made_with), description["settings"].get("transitions")
        )
        if any(description[key] != made_with[key] for key in made_with):
            raise ValueError(f"its settings are not those that {path.name} was made with")
    return record, total


def read_data(folder: Path) -> dict[str, np.ndarray]:
    path = folder / DATA
    if not path.exists():
        return {}
    with _reading(path), np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def read_run(folder: Path) -> tuple[Description, Record]:
    """The record is empty if the run was stopped before its first checkpoint."""
    description = read_description(folder)
    if not (folder / CHECKPOINT).exists():
        if (folder / REPORT).exists():
            raise InputError(f"{folder} is damaged: its {CHECKPOINT} is missing")
        return description, Record()
    record, total = read_checkpoint(folder / CHECKPOINT, description)
    if description["settings"].get("transitions", record.transitions) < record.transitions:
        raise InputError(
            f"{folder / DESCRIPTION} is damaged: it asks for fewer transitions than are done"
        )
    # An extension that was cut short has not replaced the finished run.
    return description if record.report is None else with_transitions(description, total), record
