"""The benchmarks that ship with fastndp. They are users' models that are known by name."""

import inspect
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any, Self

from pydantic import create_model

from fastndp.errors import InputError
from fastndp.models.benchmarks import NAMES
from fastndp.models.user.model import Model
from fastndp.support.schema import Schema, named_errors, spelled, unknown


@cache
def _maker(name: str) -> tuple[Any, type[Schema]]:
    """Its function, and that one's arguments as validated keys."""
    make = import_module(f"fastndp.models.benchmarks.{name.replace('-', '_')}").make
    arguments = inspect.signature(make).parameters.values()
    fields: Any = {each.name: (each.annotation, each.default) for each in arguments}
    return make, create_model(name, __base__=Schema, **fields)


class Benchmark(Model):
    """Its keys are the arguments of its `make`. A saved run needs only those to find it again."""

    def __init__(self, name: str, keys: Mapping[str, Any]) -> None:
        make, schema = _maker(name)
        with named_errors("model"):
            self._keys = dict(schema(**keys))
        vars(self).update(vars(make(**self._keys)))

    def keys(self) -> dict[str, Any]:
        return {"name": self.name, **self._keys}

    def changed_keys(self) -> dict[str, Any]:
        return self.keys()

    def with_keys(self, changes: Mapping[str, Any]) -> Self:
        changed: Any = benchmark(**{**self.keys(), **changes})
        changed._own_baseline = self._own_baseline
        return changed

    def fingerprint(self) -> str | None:
        return None if self.own_baseline is None else super().fingerprint()


def benchmark(name: str, **keys: Any) -> Model:
    """One of the field's benchmarks. docs/benchmarks.md has their definitions and keys.

    Parameters
    ----------
    name : str
        "dual-sourcing", "perishable", "criss-cross", "re-entrant", "max-call" or "mountain-car".
    **keys
        Its parameters.

    Returns
    -------
    Model

    Examples
    --------
    >>> round(fastndp.solve(fastndp.benchmark("dual-sourcing", premium=10)).cost, 4)
    19.7333
    """
    if (known := spelled(name, NAMES)) not in NAMES:
        raise InputError(unknown("benchmark", name, NAMES))
    return Benchmark(known, keys)
