"""A user's table: a file, a data frame or a list of dicts, read into checked columns.

A column is kept as its distinct cells and a code for each row, so each spelling is parsed once.
"""

import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from fastndp.errors import InputError
from fastndp.support import cells, limits
from fastndp.support.headers import Form, Headers, Spelling
from fastndp.support.progress import bar
from fastndp.support.sheets import Row, Sheet, open_sheet

_CHUNK = 512  # rows: few enough that they stay in the cache, and are never swept as garbage
_FRAME_CHUNK = 2**16


@dataclass(frozen=True)
class Column:
    values: Any  # distinct, or a row each if there are no codes
    codes: np.ndarray | None

    def __len__(self) -> int:
        return len(self.values if self.codes is None else self.codes)

    def __getitem__(self, rows: Any) -> Any:
        return self.values[rows if self.codes is None else self.codes[rows]]


class _Coder:
    def __init__(self, where: str) -> None:
        self._where, self._chunks = where, [np.zeros(0, np.uint8)]
        self._codes: dict[Any, int] = defaultdict(itertools.count().__next__)

    def add(self, given: Iterable[Any]) -> None:
        try:
            codes = np.fromiter(map(self._codes.__getitem__, given), np.int32)
        except TypeError as error:
            raise InputError(f"{self._where}: a cell is not one value ({error})") from None
        self._chunks.append(codes.astype(np.min_scalar_type(len(self._codes))))
        if len(self._codes) > limits.DISTINCT_CELLS:
            raise InputError(f"{self._where}: over {limits.DISTINCT_CELLS:,} different values")

    def column(self) -> Column:
        values = np.fromiter(self._codes, object, len(self._codes))
        return Column(values, np.concatenate(self._chunks))


def _frame_column(where: str, given: Any, is_numeric: bool) -> Column:
    if (
        is_numeric
        and not isinstance(given, list)
        and (whole := np.asarray(given)).dtype.kind in "iuf"
    ):
        return Column(whole, None)
    coder = _Coder(where)
    for first in range(0, len(given), _FRAME_CHUNK):
        part = given[first : first + _FRAME_CHUNK]
        if not isinstance(part, list):
            part = np.asarray(part)
            part = part.astype("datetime64[D]") if part.dtype.kind == "M" else part
            if part.dtype.kind == "f":  # no NaN equals another, so each would be a new value
                part = np.ma.masked_invalid(part)
            part = part.tolist()
        coder.add(part)
    return coder.column()


class Table:
    """Rows are counted from 0 here, and as the user sees them in errors."""

    def __init__(self, form: Form, source: Any, spelling: Spelling) -> None:
        self.title, self._first_row, self._separator = form.name, 1, ""
        self._form, self.spelling = form, spelling
        self._headers = Headers(form, spelling.columns)
        self._columns: dict[str, Column] = {}
        self.unread: list[str] = []  # the other columns' names
        if isinstance(source, str | os.PathLike):
            self.title = f"{form.name} ({Path(source).name})"
            with open_sheet(Path(source).expanduser(), form.name, self._headers.likeness) as sheet:
                self._read_sheet(sheet)
        else:
            self._read_frame(source)
        self.filled: Any = np.zeros(len(self._columns[form.required[0]]), np.bool_)
        for column in self._columns.values():
            self.filled |= self._map(column, lambda cell: bool(cells.text(cell)), bool)[:]
        if not self.filled.any():
            raise InputError(f"{self.title}: it has no rows")

    def _even(self, rows: list[Row], width: int, first: int) -> Iterator[Row]:
        for at, row in enumerate(rows):
            if any(map(cells.text, row[width:])):
                self.fail(first + at, "it has more cells than the header: is a separator unquoted?")
            yield [*row, *[""] * width][:width]

    def _read_sheet(self, sheet: Sheet) -> None:
        places, count = self._headers.places(self.title, sheet.header), 0
        self.unread = self._headers.unknown(sheet.header)
        self._first_row, self._separator = sheet.header_row + 1, sheet.separator
        width = max(at for at, name in enumerate(sheet.header) if cells.text(name)) + 1
        coders = {name: _Coder(f"{self.title}, {name}") for name in places}
        with bar(f"reading {self.title}", None, "rows") as progress:
            while rows := list(itertools.islice(sheet.rows, _CHUNK)):
                if set(map(len, rows)) != {width}:
                    rows = list(self._even(rows, width, count))
                for name, coder in coders.items():
                    coder.add(map(itemgetter(places[name]), rows))
                count += len(rows)
                progress.update(len(rows))
                self._require_few(count)
        self._columns = {name: coder.column() for name, coder in coders.items()}

    def _require_few(self, rows: int) -> None:
        if rows > limits.TABLE_ROWS:
            raise InputError(f"{self.title}: it has over {limits.TABLE_ROWS:,} rows, the limit")

    def _read_frame(self, source: Any) -> None:
        if isinstance(source, list | tuple) and all(isinstance(row, Mapping) for row in source):
            header = dict.fromkeys(name for row in source for name in row) or self._form.required
            source = {name: [row.get(name) for row in source] for name in header}
        if not (isinstance(source, Mapping) or hasattr(source, "columns")):
            raise InputError(
                f"{self.title}: should be a path, a frame or a list of dicts, not {source!r:.60}"
            )
        names = list(source if isinstance(source, Mapping) else source.columns)
        self.unread = self._headers.unknown(names)
        given = {
            name: source[names[at]] for name, at in self._headers.places(self.title, names).items()
        }
        if (
            any(np.isscalar(each) for each in given.values())
            or len(set(map(len, given.values()))) > 1
        ):
            raise InputError(f"{self.title}: its columns should be lists of one length")
        for name, each in given.items():
            self._require_few(len(each))
            self._columns[name] = _frame_column(
                f"{self.title}, {name}", each, name in self._form.numeric
            )

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def __len__(self) -> int:
        return len(self.filled)

    def fail(self, row: int, cause: str) -> NoReturn:
        raise InputError(f"{self.title}, row {row + self._first_row}: {cause}")

    def first_row(self, column: Column, chosen: Any) -> int | None:
        """The first filled row whose value, among the column's, is marked."""
        if not np.any(chosen):
            return None
        rows = Column(np.asarray(chosen), column.codes)[:] & self.filled
        return int(rows.argmax()) if rows.any() else None

    def require(self, name: str, holds: Any, rule: str) -> None:
        """`holds` has a flag for each of the values of the column of this name."""
        column = self._columns.get(name)
        if (
            column is not None
            and (row := self.first_row(column, ~np.asarray(holds, bool))) is not None
        ):
            given = cells.text(column[row])
            self.fail(row, f"{name} {given!r:.60} {rule}" if given else f"its {name} is empty")

    @staticmethod
    def _map(column: Column, read: Callable[[Any], Any], dtype: Any) -> Column:
        if column.codes is None:  # numbers, of which only presence is ever asked
            return Column(~np.isnan(column.values), None)
        return Column(
            np.fromiter(map(read, column.values), dtype, len(column.values)), column.codes
        )

    def _column(self, name: str) -> Column:
        return self._columns.get(name, Column([""], np.broadcast_to(np.uint8(0), len(self))))

    def texts(self, name: str) -> Column:
        """Like the next three, it is empty throughout if the table lacks it."""
        return self._map(self._column(name), cells.text, object)

    def flags(self, name: str) -> Column:
        found = self._map(self._column(name), cells.flag, object)
        self.require(name, [each is not None for each in found.values], "should be yes or no")
        return Column(found.values.astype(bool), found.codes)

    @cached_property
    def _readings(self) -> dict[str, Column]:
        coded = (name for name in self._form.numeric if self._column(name).codes is not None)
        return {name: self._map(self._column(name), cells.numbers, object) for name in coded}

    def _chosen(
        self, name: str, readings: Any, way: str | None, what: str, advice: str
    ) -> list[Any]:
        """Each cell's reading in this way or, if none is known, its only one."""
        found = [[each[way]] if way in each else [*set(each.values())] for each in readings]
        self.require(name, [len(each) > 0 for each in found], f"is not {what}")
        self.require(name, [len(each) < 2 for each in found], f"can be read in two ways: {advice}")
        return [each[0] if each else None for each in found]

    def numbers(self, name: str) -> Column:
        """NaN where a cell is empty."""
        if name not in self._readings:
            return self._columns[name]
        column = self._readings[name]
        marks = _only_ways(each for other in self._readings.values() for each in other.values)
        if not marks and self._separator != ";":  # then 1.234 is as it seems, but 1,234 is not
            marks = {"."} - {"." for each in self._column(name).values if "," in cells.text(each)}
        mark = self.spelling.decimal or (marks.pop() if len(marks) == 1 else None)
        advice = 'set model.decimal to "." or ","'
        found = self._chosen(name, column.values, mark, "a number", advice)
        return Column(np.array(found, float), column.codes)

    def dates(self, name: str, usual_order: str | None) -> tuple[Column, str | None]:
        """And the order of day and month, if anything tells it."""
        column = self._map(self._column(name), cells.dates, object)
        orders = _only_ways(column.values)
        order = self.spelling.date_order or (min(orders) if orders else usual_order)
        fits = [order in each or not (each and order) for each in column.values]
        self.require(name, fits, f"is not in the order {order}, as other dates are")
        found = self._chosen(
            name, column.values, order, "a date", "set model.date_order to dmy or mdy"
        )
        return Column(np.array(found, "datetime64[D]"), column.codes), order


def _only_ways(readings: Iterable[Mapping[str, Any]]) -> set[str]:
    """Those in which some cell alone can be read."""
    return {way for each in readings if len(each) == 1 for way in each}
