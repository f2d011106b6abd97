"""Write files so that no failure leaves half of one, and lock folders."""

import csv
import errno
import io
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, SoftFileLease, Timeout

from fastndp.errors import InputError, RunError

Folder = str | os.PathLike[str]

FIGURE_MARK = "Drawn by fastndp"  # in each figure's metadata, to tell it from a user's own
FIGURE_FORMATS = ("png", "pdf", "svg")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
OVERWRITE = "replace it with --overwrite (in Python, overwrite=True)"
_LEASE_SECONDS = 10.0
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class InUseError(RunError):
    """A file could not be replaced, as on Windows while another program has it open."""


def path_of(name: str, given: Any) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{name}: should be a path, not {given!r:.60}")
    return Path(given).expanduser()


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """The file is either as it was or whole, however the process or the disk fails."""
    partial, whole = path.with_name(path.name + ".partial"), False
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        whole = True
        partial.replace(path)
    except OSError as error:
        kind = InUseError if whole and isinstance(error, PermissionError) else RunError
        hint = " Another program may have it open." * (kind is InUseError)
        raise kind(
            f"cannot write {path}: {error.strerror}.{hint} What was saved before is intact."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def own_figures(folder: Path, names: Iterable[str]) -> list[Path]:
    """The figures of these names that fastndp drew."""
    # Release 0.1 left no mark, but drew with Matplotlib at an unusual 120 dots an inch.
    unmarked = (b"Matplotlib", b"pHYs\x00\x00\x12\x74")
    paths = [folder / f"{name}.{kind}" for name in names for kind in FIGURE_FORMATS]
    contents = {path: path.read_bytes() for path in paths if path.is_file()}
    return [
        path
        for path, content in contents.items()
        if FIGURE_MARK.encode() in content or all(sign in content for sign in unmarked)
    ]


def write_csv(path: Path, content: bytes, overwrite: bool) -> None:
    if path.suffix.lower() in (*WORKBOOKS, ".gz"):
        raise InputError(f"{path}: the file will be CSV, so its name should end in .csv")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists: choose another name, or {OVERWRITE}")
    make_folder(path.parent)
    with replacing(path) as file:
        file.write(content)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(content, indent=2, ensure_ascii=False).encode() + b"\n")


def _cell(value: Any, is_code: bool) -> Any:
    """An apostrophe stops a spreadsheet from reading text as a formula, a number or a date."""
    if not (isinstance(value, str) and value):
        return value
    is_safe = value[0] not in "=+-@" if is_code else value[0].isalpha() or value[0] in "[{"
    return value if is_safe else "'" + value


def csv_text(lines: Iterable[Iterable[Any]], codes: bool = False) -> bytes:
    """Another system will match `codes`, so those are quoted, and only a formula is marked."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC if codes else csv.QUOTE_MINIMAL)
    writer.writerows([_cell(each, codes) for each in line] for line in lines)
    return text.getvalue().encode(errors="backslashreplace")


@contextmanager
def locked(folder: Path, wait: bool = False) -> Iterator[None]:
    """No lock outlives its holder: the system frees it or, where it cannot lock, a lease ends."""
    make_folder(folder)
    with ExitStack() as held:
        try:
            try:
                lock = FileLock(folder / ".lock", fallback_to_soft=False)
                held.enter_context(lock.acquire(blocking=wait))
            except OSError as error:
                if error.errno not in _NO_FLOCK:
                    raise
                lease = SoftFileLease(folder / ".lease", lease_duration=_LEASE_SECONDS)
                held.enter_context(lease.acquire(-1 if wait else 1.5 * _LEASE_SECONDS))
        except Timeout:
            raise InputError(f"another process is writing to {folder}") from None
        except OSError as error:
            raise InputError(f"cannot write to {folder}: {error.strerror}") from None
        yield
