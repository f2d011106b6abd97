"""Lay one table of settings over another."""

from collections.abc import Mapping
from typing import Any

from fastndp.support.schema import Schema, spelled


def _tabled(name: str, value: Any) -> Any:
    """Write `learner = "td"` and Python's settings objects as tables."""
    if isinstance(value, Schema):
        return value.model_dump(exclude_none=True)
    if isinstance(value, str) and name in ("features", "learner", "exploration", "control"):
        return {"kind": value}
    return value


def _same_kind(base: Mapping[str, Any], changes: Mapping[str, Any]) -> bool:
    old = base.get("kind", changes.get("kind"))
    return spelled(changes.get("kind", old), [old]) == old


def _overlaid(old: Any, new: Any) -> Any:
    """For a model's keys, among which a user's `kind` or `control` means nothing special."""
    if not (isinstance(old, Mapping) and isinstance(new, Mapping)):
        return new
    return {**old, **{key: _overlaid(old.get(key), each) for key, each in new.items()}}


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Tables merge key by key, unless the kind changes; then only the discount carries over."""
    result = dict(base)
    for name, given in changes.items():
        old, new = _tabled(name, base.get(name)), _tabled(name, given)
        if name == "model":
            new = _overlaid(old, new)
        elif isinstance(old, list) and isinstance(new, Mapping) and old:
            # Keys for a list of feature maps go to the first, or as features.N.key to the Nth.
            numbered = {str(at): _tabled(name, each) for at, each in enumerate(old)}
            if new.keys() <= numbered.keys():
                new = list(merge(numbered, new).values())
            elif _same_kind(numbered["0"], new):
                new = list(merge(numbered, {"0": new}).values())
        elif isinstance(old, Mapping) and isinstance(new, Mapping):
            kept = {key: old[key] for key in old if key == "discount" or _same_kind(old, new)}
            new = merge(kept, new)
        result[name] = new
    return result


def nested(dotted: str, value: Any) -> dict[str, Any]:
    """("model.stores", 3) gives {"model": {"stores": 3}}."""
    for name in reversed(dotted.split(".")):
        value = {name.strip(): value}
    return value
