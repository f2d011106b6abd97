"""The rows of a CSV file or a workbook, from its header on."""

import csv
import gzip
import io
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastndp.errors import InputError
from fastndp.support.files import WORKBOOKS

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 50
_SAMPLE_BYTES = 2**20

Row = Sequence[Any]
Likeness = Callable[[Row], int]  # how many of the wanted columns a row names


@dataclass(frozen=True)
class Sheet:
    header: Row
    header_row: int  # from 1
    rows: Iterator[Row]
    separator: str = ""


def _likeliest(rows: Iterator[Row], likeness: Likeness, separator: str = "") -> Sheet:
    """The header is the first row of those that name the most columns."""
    top = list(itertools.islice(rows, _TITLE_ROWS)) or [[]]
    at = max(range(len(top)), key=lambda at: (likeness(top[at]), any(top[at])))
    return Sheet(top[at], at + 1, itertools.chain(top[at + 1 :], rows), separator)


def _sheet_rows(book: Any, title: str, path: Path) -> Iterator[Row]:
    """A cell that is merged downwards counts for each of its rows."""
    has_merges = path.suffix.lower() != ".ods"
    sheet = book.get_sheet_by_name(title, load_merged_cells=has_merges)
    cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [[getattr(cell, "value", cell) for cell in row] for row in cells]  # such as #DIV/0!
    for (top, column), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return iter(rows)


def _workbook_sheet(path: Path, name: str, likeness: Likeness) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes())) as book:
            alike = [each for each in book.sheet_names if name in each.casefold()]
            named = [each for each in alike if each.strip().casefold() == name]
            sheets = {
                title: _likeliest(_sheet_rows(book, title, path), likeness)
                for title in (alike if named else book.sheet_names)
            }
    except CalamineError as error:
        raise InputError(f"{path} is not a workbook that can be read: {error}") from None
    most = max(likeness(sheets[title].header) for title in named or sheets)
    titles = [title for title, sheet in sheets.items() if likeness(sheet.header) == most]
    if most and len(titles) > 1:  # such as "Sales" and "Sales (2)"
        raise InputError(
            f"{path}: the sheets {titles} could each be the table: join them, or name one "
            f"{name!r} and leave that word out of the others' names"
        )
    return sheets[(named or titles)[0]]


def _csv_rows(path: Path, text: Any, separator: str) -> Iterator[Row]:
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        yield from reader
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: a quote is amiss ({error})") from None


@contextmanager
def _csv_sheet(path: Path, likeness: Likeness) -> Iterator[Sheet]:
    from charset_normalizer import from_bytes

    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as raw:
        sample = raw.read(_SAMPLE_BYTES).rstrip(bytes(range(128, 256)))  # half a character
        raw.seek(0)
        found = from_bytes(sample, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
        if found is None or "\0" in str(found):
            raise InputError(f"{path} is not text: save it as CSV in UTF-8, or as .xlsx")
        top = str(found).splitlines()[:_TITLE_ROWS]
        separator = max(
            _SEPARATORS,
            key=lambda each: max((likeness(line.split(each)) for line in top), default=0),
        )
        text = io.TextIOWrapper(raw, found.encoding.replace("utf_8", "utf_8_sig"), newline="")
        yield _likeliest(_csv_rows(path, text, separator), likeness, separator)


@contextmanager
def open_sheet(path: Path, name: str, likeness: Likeness) -> Iterator[Sheet]:
    """Of a workbook, the sheet of this name or else the one that has the columns."""
    try:
        if path.suffix.lower() in WORKBOOKS:
            yield _workbook_sheet(path, name, likeness)
        else:
            with _csv_sheet(path, likeness) as sheet:
                yield sheet
    except (OSError, EOFError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{name}: cannot read {path}: {reason}") from None
    except UnicodeError:
        raise InputError(f"{path} is not in UTF-8 throughout: save it as CSV in UTF-8") from None
