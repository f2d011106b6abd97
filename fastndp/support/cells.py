"""What one cell of a table may mean. Some spellings have two readings, and the table decides."""

import datetime
import math
import re
from contextlib import suppress
from typing import Any

_ORNAMENTS = str.maketrans("−", "-", " \u00a0\u202f'’$€£¥")
_NUMBER = re.compile(r"[+-]?([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d+|(?=\.\d))(\.\d*)?([eE][+-]?\d+)?")
_SWAPPED = str.maketrans(",.", ".,")
_NUMERIC_DATE = re.compile(r"\d{1,2}([/.-]) ?\d{1,2}\1 ?(\d{4}|\d{2})\b")
_EXCEL_EPOCH, _EXCEL_DAYS = datetime.date(1899, 12, 30), (20_000, 80_000)
_FLAGS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x"), True),
    **dict.fromkeys(("", "0", "false", "no", "n"), False),
}


def text(cell: Any) -> str:
    """Empty for a missing value. A whole number has no point, whatever its type."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if str(cell) in ("None", "nan", "NaT", "<NA>") else str(cell)


def flag(cell: Any) -> bool | None:
    return _FLAGS.get(text(cell).casefold().removesuffix(".0"))


def numbers(cell: Any) -> dict[str, float]:
    """By each decimal mark under which it is a number. An empty cell is NaN."""
    if not (given := text(cell)):
        return dict.fromkeys(".,", math.nan)
    if not isinstance(cell, str):
        return dict.fromkeys(".,", float(cell)) if _NUMBER.fullmatch(given) else {}
    if given.isascii() and given.isdigit():
        return dict.fromkeys(".,", float(given))
    given = re.sub(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", given.translate(_ORNAMENTS))  # as in accounts
    spellings = {".": given, ",": given.translate(_SWAPPED)}
    return {
        mark: float(each.replace(",", ""))
        for mark, each in spellings.items()
        if _NUMBER.fullmatch(each)
    }


def _spelt_date(given: str, day_first: bool) -> datetime.date:
    from dateutil import parser

    if not _NUMERIC_DATE.match(given):
        day_first = False
        with suppress(ValueError):
            return parser.isoparse(given).date()
    found = {
        parser.parse(given, default=default, dayfirst=day_first, ignoretz=True).date()
        for default in (datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 1))
    }
    if len(found) > 1:
        raise ValueError("it lacks a year or a month")
    return found.pop()


def dates(cell: Any) -> dict[str, datetime.date]:
    """By each order, "dmy" or "mdy", under which it is a date."""
    given, found = text(cell), {}
    with suppress(ValueError):
        return dict.fromkeys(("dmy", "mdy"), datetime.date.fromisoformat(given[:10]))
    if re.fullmatch(r"\d{5}([.,]\d+)?", given) and _EXCEL_DAYS[0] < int(given[:5]) < _EXCEL_DAYS[1]:
        return dict.fromkeys(("dmy", "mdy"), _EXCEL_EPOCH + datetime.timedelta(int(given[:5])))
    if re.fullmatch(r"\d{6}", given):
        given = f"{given[:4]}-{given[4:]}"
    numeric = _NUMERIC_DATE.match(given)
    for order in ("dmy",) if numeric and numeric[1] == "." else ("dmy", "mdy"):
        with suppress(ValueError, OverflowError):
            date = _spelt_date(given, order == "dmy")
            first = date.day if order == "dmy" else date.month
            if len(given) > 4 and (not numeric or int(given.split(numeric[1])[0]) == first):
                found[order] = date
    return found
