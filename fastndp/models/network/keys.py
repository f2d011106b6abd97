"""A network's keys, and the tables that they name."""

import datetime
import hashlib
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr, field_validator

from fastndp.errors import InputError
from fastndp.models.built_in import BuiltIn
from fastndp.models.network import history, orders, sites
from fastndp.models.network.chain import Chain
from fastndp.models.network.laws import Demand
from fastndp.models.network.names import places_of
from fastndp.models.network.split import Split
from fastndp.support.headers import Spelling
from fastndp.support.progress import logger
from fastndp.support.schema import Count, Real, key, spelled, unknown

_TABLES = ("sites", "sales")
_DIGEST = "sha256:"


def _note_unsold(named: np.ndarray, items: list[str]) -> None:
    """They may be still to come, or mistyped."""
    if len(others := np.unique(named[places_of(named.tolist(), items) < 0])):
        logger.warning("sites: these items have no sales: %.300s", ", ".join(others))


class NetworkKeys(BuiltIn):
    """Once read, a table is known by its digest, and needs its file no more."""

    name: Literal["network"] = "network"
    sites: Any = key(None, "the table of sites: a CSV or Excel file", repr=False)
    sales: Any = key(None, "the table of sales; without it, demand follows a law", repr=False)
    unmet: Literal["lost", "backlog"] = key("lost", "what becomes of unmet demand: lost or backlog")
    whole_units: bool = key(True, "of orders, and of normal demand")
    demand: Literal["normal", "poisson", "negative-binomial"] = key(
        "normal", "the law, without sales"
    )
    correlation: Annotated[Real, Field(ge=-1, le=1)] = key(0.0, "of any two normal demands")
    validation_from: datetime.date | None = key(None, "default: 15% of the periods before the test")
    test_from: datetime.date | None = key(None, "default: the last 15% of the periods")
    warmup_periods: Annotated[Count, Field(le=100_000)] | None = key(
        None, "played from empty shelves before any cost counts; default: from the lead times"
    )
    columns: dict[str, str] = key({}, 'your names for columns, as in {quantity = "Units sold"}')
    decimal: Literal[".", ","] | None = key(None, "the decimal mark, if a file leaves it in doubt")
    date_order: Literal["dmy", "mdy"] | None = key(None, "if a file leaves it in doubt")

    _chain: Chain = PrivateAttr()
    _digests: dict[str, str] = PrivateAttr(default_factory=dict)
    _paths: dict[str, str] = PrivateAttr(default_factory=dict)

    @field_validator("columns")
    @classmethod
    def _known_columns(cls, given: dict[str, str]) -> dict[str, str]:
        forms = (sites.FORM, history.FORM, orders.FORM)
        known = dict.fromkeys(name for form in forms for name in (*form.required, *form.optional))
        for name in (name for name in given if spelled(name, known) not in known):
            raise ValueError(
                f"{unknown('column', name, known):.200}. Ours are the keys, and yours the values"
            )
        return {spelled(name, known): theirs for name, theirs in given.items()}

    def _read(self) -> None:
        """The tables' fields end as what was read from them."""
        if self.sites is None:
            raise InputError("model.sites: is required; give the table of sites (docs/networks.md)")
        given = {name: getattr(self, name) for name in _TABLES}
        self._paths = {
            k: os.fspath(v) for k, v in given.items() if isinstance(v, str | os.PathLike)
        }
        tree, past = self.sites, self.sales
        tree = tree if isinstance(tree, sites.Sites) else sites.read_sites(tree, self.spelling)
        if isinstance(past, history.History):
            past = past.at_sites(tree.names.tolist())
        elif past is not None:
            past = history.read_history(past, self.spelling, tree.names.tolist())
        if past and (tree is not given["sites"] or past is not given["sales"]):
            _note_unsold(tree.special_items, past.items)
        unused = ("demand", "correlation") if past else ("validation_from", "test_from")
        for name in (n for n in unused if getattr(self, n) != type(self).model_fields[n].default):
            raise InputError(f"model.{name}: has no meaning {'with' if past else 'without'} sales")
        vars(self).update(sites=tree, sales=past)
        laws = None if past else Demand.of(tree, self.demand, self.correlation)
        self._chain = Chain(tree, past, laws, self.unmet == "backlog", self.whole_units)
        _ = self.split

    @property
    def chain(self) -> Chain:
        return self._chain

    @property
    def spelling(self) -> Spelling:
        return Spelling(self.columns, self.decimal, self.date_order)

    @cached_property
    def split(self) -> Split | None:
        return self.sales and Split.of(self.sales, self.validation_from, self.test_from)

    @property
    def items(self) -> list[str]:
        """In the order of a state's `item`, and of the paths of `simulate`."""
        return self.chain.items

    def on_chain(self, chain: Chain) -> Self:
        """For deciding on other sales, however few."""
        other = self.model_copy(update={"sales": chain.history})
        other._chain, other._digests = chain, {}
        return other

    def data(self) -> dict[str, np.ndarray]:
        return self.sites.data() | (self.sales.data() if self.sales else {})

    def _digest(self, name: str) -> str:
        if name not in self._digests:
            digest = hashlib.sha256()
            for part, array in getattr(self, name).data().items():
                digest.update(repr((part, array.dtype.str, array.shape)).encode())
                digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            self._digests[name] = _DIGEST + digest.hexdigest()[:16]
        return self._digests[name]

    def keys(self) -> dict[str, Any]:
        keys = self.model_dump(mode="json", exclude_none=True, exclude=set(_TABLES))
        return keys | {name: self._digest(name) for name in _TABLES if getattr(self, name)}

    def written_keys(self) -> dict[str, Any]:
        return self.keys() | self._paths

    def with_keys(self, changes: Mapping[str, Any]) -> Self:
        keys = self.keys()
        kept = [n for n in _TABLES if n in keys and str(changes.get(n, keys[n])) == keys[n]]
        changes = {**changes, **{name: getattr(self, name) for name in kept}}
        if isinstance(columns := changes.get("columns"), dict):
            changes["columns"] = self.columns | columns
        changed = super().with_keys(changes)
        same = [name for name in kept if getattr(changed, name) is getattr(self, name)]
        changed._digests = {name: keys[name] for name in same}
        changed._paths |= {name: path for name, path in self._paths.items() if name in kept}
        return changed

    @classmethod
    def restored(cls, keys: Mapping[str, Any], data: Mapping[str, np.ndarray]) -> Self:
        digests = {
            n: keys[n]
            for n in _TABLES
            if isinstance(keys.get(n), str) and keys[n].startswith(_DIGEST)
        }
        kinds: dict[str, Any] = {"sites": sites.Sites, "sales": history.History}
        try:
            tables = {name: kinds[name].restored(data) for name in digests}
        except KeyError:
            raise InputError(
                "model: its tables are missing; a run keeps them in fastndp-data.npz"
            ) from None
        found = cls(**{**keys, **tables})
        if any(found._digest(name) != digest for name, digest in digests.items()):
            raise InputError("model: the tables in fastndp-data.npz are not those of this run")
        return found
