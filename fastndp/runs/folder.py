"""A run's folder. docs/runs.md describes the format."""

import json
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

import numpy as np
from filelock import FileLock, Timeout

from fastndp.errors import InputError, RunError
from fastndp.support.progress import cores
from fastndp.training.record import Record

FORMAT = 1
DESCRIPTION, CHECKPOINT, REPORT, _LOCK = "run.json", "checkpoint.npz", "report.json", ".lock"
_PARTIAL = ".partial"
_DESCRIPTION_KEYS = {
    "format",
    "model",
    "code",
    "reward_name",
    "given_policy",
    "settings",
    "versions",
    "machine",
}


def provenance() -> dict[str, Any]:
    import llvmlite.binding as llvm

    packages = ("fastndp", "numba", "llvmlite", "numpy", "scipy", "cmaes")
    return {
        "versions": {"python": platform.python_version(), **{p: version(p) for p in packages}},
        "machine": {
            "system": platform.system(),
            "architecture": platform.machine(),
            "cpu": llvm.get_host_cpu_name(),
            "cores": cores(),
        },
    }


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """The file is either as it was or whole, however the process or the disk fails."""
    partial = path.with_name(path.name + _PARTIAL)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise RunError(
            f"cannot write {path}: {error.strerror}. What was saved before is intact."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(content, indent=2, ensure_ascii=False).encode() + b"\n")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The operating system frees the lock when its holder dies, so none is ever stale."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"another process is writing to {folder}") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    with held:
        yield


def claim(folder: Path, overwrite: bool) -> None:
    """Make a locked folder ready for a new run. Only a run's own files are ever removed."""
    files = [folder / name for name in (REPORT, CHECKPOINT, DESCRIPTION)]
    if not overwrite and any(file.exists() for file in files):
        raise InputError(
            f"{folder} already holds a run: resume it, choose another folder, or ask to overwrite"
        )
    for file in files:
        file.unlink(missing_ok=True)


def write_checkpoint(folder: Path, description: dict[str, Any], record: Record) -> None:
    identity = {key: description[key] for key in ("model", "settings")}
    facts = np.array(json.dumps({**record.facts, "made_with": identity}).encode())
    with replacing(folder / CHECKPOINT) as file:
        np.savez(file, allow_pickle=False, facts=facts, **record.arrays)
    if "report" in record.facts:
        write_json(folder / REPORT, record.facts["report"])
    else:
        (folder / REPORT).unlink(missing_ok=True)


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


def read_description(folder: Path) -> dict[str, Any]:
    path = folder / DESCRIPTION
    if not path.is_file():
        raise InputError(f"{folder} holds no run: it has no {DESCRIPTION}")
    with _reading(path):
        description = json.loads(path.read_bytes())
        newer = description["format"] > FORMAT
        if not newer and (missing := _DESCRIPTION_KEYS - description.keys()):
            raise ValueError(f"it lacks {', '.join(sorted(missing))}")
    if newer:
        raise InputError(
            f"{folder} is in format {description['format']}, newer than this fastndp's "
            f"({FORMAT}): upgrade fastndp"
        )
    return description


def read_record(folder: Path, description: dict[str, Any]) -> Record:
    """Empty if the run was stopped before its first checkpoint."""
    path = folder / CHECKPOINT
    if not path.exists():
        if (folder / REPORT).exists():
            raise InputError(f"{folder} is damaged: its {CHECKPOINT} is missing")
        return Record()
    with _reading(path), np.load(path, allow_pickle=False) as archive:
        if damaged := archive.zip.testzip():
            raise ValueError(f"{damaged} fails its checksum")
        arrays = dict(archive)
        facts = json.loads(arrays.pop("facts").item())
        made_with = facts.pop("made_with")
    with _reading(folder / DESCRIPTION):
        made_with["settings"]["transitions"] = description["settings"]["transitions"]
        too_few = description["settings"]["transitions"] < arrays.get("loop/time", 0)
        if too_few or any(description[key] != made_with[key] for key in made_with):
            raise ValueError(f"its settings are not those that {CHECKPOINT} was made with")
    return Record(arrays, facts)
