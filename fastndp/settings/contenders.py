"""A run's whole settings: one method's, or those of a race among several."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fastndp.core.model import ModelBase
from fastndp.errors import InputError
from fastndp.settings.merging import merge
from fastndp.settings.recipes import features_kind, one_method
from fastndp.settings.tables import Settings, validated

_LINEAR_CONTENDERS = {
    "gaussians": {"features": {"kind": "rbf"}},
    "quadratic": {"features": {"kind": "quadratic"}},
}


def _neural_contenders(model: ModelBase) -> dict[str, Any]:
    """Long returns can run away at the usual rate, unless the ends of episodes anchor them."""
    long = {"trace_decay": 0.97, "days": 64, "siblings": 2}
    return {
        "neural": {"features": {"kind": "neural"}},
        "neural-long": {
            "features": {"kind": "neural"},
            "learner": long if model.episodic else {**long, "rate": 0.003},
        },
    }


def _contenders(model: ModelBase, given: Mapping[str, Any], usual: Settings) -> dict[str, Settings]:
    """The user's own, or else all of ours that can honour every given key."""
    found: dict[str, Settings] = {}
    for name, changes in usual.race.contenders.items():
        try:
            found[name] = one_method(model, merge(given, changes))
        except InputError as error:
            raise InputError(f"race.contenders.{name}: {error}") from None
    if found or usual.weights is not None:
        return found
    kinds = [each.kind for each in usual.features]
    own: dict[str, Any] = {"own": {}} if "features" in model.defaults() and not usual.neural else {}
    for name, changes in (_neural_contenders(model) | own | _LINEAR_CONTENDERS).items():
        if not ("features" in given or usual.neural) or kinds == [features_kind(changes)]:
            with suppress(InputError):
                found[name] = one_method(model, merge(changes, given))
    return found


def resolve(model: ModelBase, given: Mapping[str, Any]) -> Settings:
    """A contender is kept as the tables in which it differs from the rest."""
    usual = one_method(model, given)
    table, found = usual.table(), _contenders(model, given, usual) if usual.recipe == "race" else {}
    if len(found) < 2 and not usual.race.contenders:  # there is nothing to choose between
        return validated({**table, "recipe": "full"}) if usual.recipe == "race" else usual
    table["race"]["contenders"] = {
        name: {
            key: part
            for key, part in each.table().items()
            if part != table.get(key) and key not in ("transitions", "race")
        }
        for name, each in found.items()
    }
    is_given = "transitions" in given or "transitions" in model.defaults() or not found
    return validated({**table, "transitions": usual.transitions if is_given else None})
