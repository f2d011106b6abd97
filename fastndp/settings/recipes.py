"""Named recipes, and how they, a model's defaults and the given settings make a run's settings."""

from collections.abc import Mapping
from typing import Any

from fastndp.core.model import ModelBase
from fastndp.methods.baselines import has_baseline
from fastndp.settings.merging import merge, nested
from fastndp.settings.rules import require_fit
from fastndp.settings.tables import Settings, validated
from fastndp.support.schema import spelled

_PLAIN = {
    "exploration": {"targets": "taken"},
    "control": {"restart_every": 0},
    "validation": {"keep_best": False, "fall_back": False},
    "search": {"generations": 0},
}
# What each changes of the model's defaults, which are those of `full`.
RECIPES: dict[str, dict[str, Any]] = {
    "race": {},
    "full": {},
    "plain": _PLAIN,
    "evaluation": merge(
        _PLAIN,
        {
            "control": {"kind": "fixed"},
            "exploration": {"kind": "greedy"},
            "validation": {"every": 0},
        },
    ),
    "rollout": {
        "transitions": 0,
        "pilot": {"fit": "none"},
        "search": {"generations": 0},
        "rollout": {"horizon": 20},
    },
}
# The power of the effort by which each grows, and the least that it falls to.
_EFFORT = {
    "transitions": (1, 1000),
    "race.work": (1, 0),
    "search.work": (1, 0),
    "learner.rounds": (0.5, 100),
    "baseline.steps": (0.5, 10_000),
    "validation.every": (1, 1000),
    "validation.paths": (0.5, 5),
    "search.generations": (0.5, 4),
    "search.paths": (0.5, 1),
}
_METHOD = {"features", "learner", "exploration", "control", "weights"}
_ROLLOUT_BUDGET = {"evaluation": {"paths": 20, "steps": 250}}  # each decision simulates thousands


def _model_defaults(model: ModelBase) -> dict[str, Any]:
    explored = {"kind": "noise"} if has_baseline(model) else {"kind": "epsilon", "epsilon": 1.0}
    general: dict[str, Any] = {
        "transitions": 500_000,
        "features": {"kind": "rbf"},
        "learner": {"kind": "block-lspe", "discount": 1.0 if model.episodic else 0.99},
        "exploration": {"kind": "noise", "targets": "greedy"},
        "control": {
            "kind": "optimistic" if model.layout.max_candidates > 1 else "fixed",
            "restart_every": 0 if model.episodic else 500,
        },
        "pilot": {"exploration": explored},
        "validation": {"keep_best": True, "fall_back": True},
        "search": {"generations": 30, "steps": 2000},
    }
    if model.episodic:
        general = merge(general, {"validation": {"paths": 200}, "search": {"paths": 100}})
    return merge(general, model.defaults())


def _neural_defaults(model: ModelBase, given: Mapping[str, Any]) -> dict[str, Any]:
    """The value of an episode may have cliffs, which a network rounds off and a search mends."""
    search = {"generations": 30 * model.episodic, "paths": 50 if model.episodic else 4}
    return {
        "transitions": 2_000_000,
        "learner": {"kind": "adam", "discount": 1.0, "level": 0.2 if model.episodic else 0.01},
        "exploration": {"kind": "greedy", "targets": "taken"},
        "control": {"restart_every": 0},
        "validation": {"every": 1000},
        "search": search if "search" in given else {**search, "work": 6.0},
    }


def features_kind(table: Mapping[str, Any]) -> Any:
    """Of the first feature map. It is not yet validated, so anything may stand there."""
    given = table.get("features")
    first = given[0] if isinstance(given, list | tuple) and given else given
    part = merge({}, {"features": first})["features"]
    return spelled(part.get("kind"), ["neural"]) if isinstance(part, Mapping) else None


def _with_effort(asked: Settings) -> dict[str, Any]:
    table = asked.table()
    scaled: dict[str, Any] = {}
    for dotted, (power, least) in _EFFORT.items():
        value: Any = table
        for name in dotted.split("."):
            value = value.get(name, {})
        if value:
            amount = max(value * asked.effort**power, min(least, value))
            scaled = merge(scaled, nested(dotted, round(amount) if type(value) is int else amount))
    return scaled


def _recipe(asked: Settings) -> str:
    """Two settings can mean only one recipe each, so they need not name it."""
    if asked.rollout.horizon and asked.rollout.base == "baseline":
        return "rollout"
    return "evaluation" if asked.control.kind == "fixed" else asked.recipe


def one_method(model: ModelBase, given: Mapping[str, Any]) -> Settings:
    """The given settings, over the recipe, over the model's defaults; checked."""
    defaults = _model_defaults(model)
    if not _METHOD & model.defaults().keys():
        defaults["recipe"] = "race"
    if features_kind(merge(defaults, given)) == "neural":
        own = model.defaults() if features_kind(model.defaults()) == "neural" else {}
        defaults = merge(merge(defaults, {**_neural_defaults(model, given), "recipe": "race"}), own)
    asked = validated(merge(defaults, given))
    recipe = _recipe(asked)
    defaults = merge(merge(defaults, _with_effort(asked)), RECIPES[recipe])
    defaults = merge(defaults, asked.learner.needs(defaults))
    if asked.rollout.horizon or recipe == "rollout":
        defaults = merge(defaults, _ROLLOUT_BUDGET)
    settings = validated({**merge(defaults, given), "recipe": recipe})
    require_fit(model, settings)
    return settings
