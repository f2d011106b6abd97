"""Find the columns of a kind of table among a user's headers."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fastndp.errors import InputError
from fastndp.support import cells


@dataclass(frozen=True)
class Spelling:
    """What a user has said of their files."""

    columns: Mapping[str, str] = field(default_factory=dict)  # their name for each of ours
    decimal: str | None = None
    date_order: str | None = None


@dataclass(frozen=True)
class Form:
    """The columns of a kind of table."""

    name: str
    required: Sequence[str]
    optional: Sequence[str]
    numeric: Sequence[str]
    lookalikes: Mapping[
        str, str
    ]  # patterns of names that may mean a column, and must not be ignored


def _plain(name: Any) -> str:
    return re.sub(r"[\W_]", "", cells.text(name)).casefold()


def _setting(ours: str, theirs: Any) -> str:
    """Quoted where a shell needs it."""
    name = cells.text(theirs)
    return f"model.columns.{ours}=" + (name if name.isidentifier() else f'"{name}"')


class Headers:
    """A column goes by the user's name for it, or else by ours."""

    def __init__(self, form: Form, renamed: Mapping[str, str]) -> None:
        self._form, self._renamed = form, renamed
        self._wanted = [*form.required, *(n for n in form.optional if renamed.get(n) != "")]
        self._meanings = {_plain(name): name for name in self._wanted}
        self._meanings |= {_plain(renamed[n]): n for n in self._wanted if renamed.get(n)}

    def unknown(self, header: Sequence[Any]) -> list[str]:
        """The names that mean none of the columns."""
        return [cells.text(n) for n in header if _plain(n) and _plain(n) not in self._meanings]

    def likeness(self, row: Sequence[Any]) -> int:
        """How many of the columns it names."""
        return len({self._meanings.get(_plain(name)) for name in row} - {None})

    def _lookalike(self, ours: str, others: Iterable[str]) -> str | None:
        names = (ours, self._renamed.get(ours, ours))
        close = (difflib.get_close_matches(_plain(name), others, 1, 0.85) for name in names)
        known = (n for n in others if re.fullmatch(self._form.lookalikes.get(ours, ours), n))
        return next((name for found in (*close, known) for name in found), None)

    def places(self, title: str, header: Sequence[Any]) -> dict[str, int]:
        names = list(map(_plain, header))
        places: dict[str, int] = {}
        for name, ours in self._meanings.items():
            if names.count(name) > 1:
                raise InputError(
                    f"{title}: it has two columns called {header[names.index(name)]!r}"
                )
            places |= {ours: names.index(name)} if name in names else {}
        others = {
            n: given for n, given in zip(names, header, strict=True) if n not in self._meanings
        }
        for ours in (each for each in self._wanted if each not in places):
            like = others.get(self._lookalike(ours, others) or "?")
            if ours in self._form.required:
                shown = ", ".join(filter(None, map(cells.text, header))) or "none"
                raise InputError(
                    f"{title}: it has no column {self._renamed.get(ours) or ours!r}. Its columns "
                    f"are: {shown:.300}. If one of them is that, set "
                    f"{_setting(ours, like or 'NAME')}"
                )
            if like:
                raise InputError(
                    f"{title}: is the column {like!r} the {ours}? If so, set "
                    f'{_setting(ours, like)}; if not, remove it or set model.columns.{ours}=""'
                )
        return places
