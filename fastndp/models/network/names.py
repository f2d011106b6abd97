"""Match the names of sites and items across tables."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fastndp.support.schema import unknown
from fastndp.support.tables import Column, Table

EMPTY, UNKNOWN = -1, -2


def _cased(name: str) -> str:
    return " ".join(name.split()).casefold()


def _loose(name: str) -> str:
    """A spreadsheet drops a code's leading zeros, and may mark it as text."""
    name = _cased(name).removeprefix("'")
    return name.lstrip("0") if name.isdigit() else name


def places_of(table: Table, name: str, known: Sequence[str]) -> Column:
    """A name may differ in case or leading zeros, if no other could be meant."""
    column, exact = table.texts(name), {each: at for at, each in enumerate(known)}
    alike, spellings = defaultdict(list), defaultdict(set)
    for each, at in exact.items():
        alike[_loose(each)].append(at)
    for each in column.values:
        spellings[_loose(each)].add(_cased(each).removeprefix("'"))

    def place(given: str) -> int:
        if not given or given in exact:
            return exact[given] if given else EMPTY
        is_clear = len(alike[_loose(given)]) == len(spellings[_loose(given)]) == 1
        return alike[_loose(given)][0] if is_clear else UNKNOWN

    return Column(np.array([place(each) for each in column.values], np.int32), column.codes)


def sites_of(table: Table, name: str, known: Sequence[str]) -> Column:
    found = places_of(table, name, known)
    if (row := table.first_row(found, found.values == UNKNOWN)) is not None:
        cause = unknown(name, table.texts(name)[row], known)
        table.fail(row, f"{cause:.300} (it must be in the table of sites)")
    table.require(name, (found.values != EMPTY) | (name != "site"), "")
    return found


def items_of(table: Table, known: Sequence[str]) -> tuple[list[str], Column]:
    """The known items, then the new ones in order; and each row's. A nameless item is ""."""
    found, texts = places_of(table, "item", known), table.texts("item").values
    names = [*known, *sorted(set(texts[found.values == UNKNOWN]))]
    if not any(texts):
        if len(names) > 1:
            table.fail(int(table.filled.argmax()), "it names no item, but the run has several")
        return names or [""], Column(np.zeros_like(found.values), found.codes)
    table.require("item", found.values != EMPTY, "")
    exact = {each: at for at, each in enumerate(names)}
    places = [
        exact[text] if at == UNKNOWN else at for text, at in zip(texts, found.values, strict=True)
    ]
    return names, Column(np.array(places, np.int32), found.codes)
