"""Match the names of sites and items across tables."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from fastndp.support.schema import unknown
from fastndp.support.tables import Column, Table

EMPTY, UNKNOWN = -1, -2
LIKE_AN_ITEM = {"item": "(item|product|sku|article|material)(id|code|name|no|nr|nbr|number)?"}


def _typed(name: str) -> str:
    """Without what the eye cannot see, or a spreadsheet's mark of text."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).removeprefix("'")


def _loose(name: str) -> str:
    """A spreadsheet drops a code's leading zeros."""
    name = _typed(name).casefold()
    return name.lstrip("0") if name.isdigit() else name


def _identity(name: str) -> str:
    """Codes may differ in case alone, but words do not."""
    name = _typed(name)
    return name if any(map(str.isdigit, name)) else name.casefold()


def places_of(given: Iterable[str], known: Sequence[str]) -> np.ndarray:
    """A name may differ in case or leading zeros, if no other could be meant."""
    names, exact = list(given), {each: at for at, each in enumerate(known)}
    alike, spellings = defaultdict(list), defaultdict(set)
    for each, at in exact.items():
        alike[_loose(each)].append(at)
    for each in dict.fromkeys(names):
        spellings[_loose(each)].add(_typed(each).casefold())
    places = {
        each: alike[key][0] if len(alike[key]) == len(spellings[key]) == 1 else UNKNOWN
        for each in dict.fromkeys(names)
        for key in [_loose(each)]
    } | exact
    return np.array([places[each] if each else EMPTY for each in names], np.int32)


def sites_of(table: Table, name: str, known: Sequence[str]) -> Column:
    texts = table.texts(name)
    found = Column(places_of(texts.values, known), texts.codes)
    if (row := table.first_row(found, found.values == UNKNOWN)) is not None:
        table.fail(
            row, f"{unknown(name, texts[row], known):.300} (it must be in the table of sites)"
        )
    table.require(name, (found.values != EMPTY) | (name != "site"), "")
    return found


def items_of(table: Table, known: Sequence[str]) -> tuple[list[str], Column]:
    """The known items, then the new ones in order; and each row's. A nameless item is ""."""
    texts, names = table.texts("item"), list(known)
    places = places_of(texts.values, known)
    if not any(texts.values):
        if len(names) > 1:
            table.fail(int(table.filled.argmax()), "it names no item, but the run has several")
        return names or [""], Column(np.zeros_like(places), texts.codes)
    table.require("item", places != EMPTY, "")
    new: dict[str, int] = {}
    for at in sorted(np.flatnonzero(places == UNKNOWN), key=texts.values.__getitem__):
        places[at] = new.setdefault(_identity(texts.values[at]), len(names))
        if places[at] == len(names):
            names.append(texts.values[at])
    return names, Column(places, texts.codes)
