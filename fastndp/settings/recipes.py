"""Named recipes, and how they, a model's defaults and the given settings make a run's settings."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fastndp.core.model import ModelBase
from fastndp.errors import InputError
from fastndp.methods.adam import Adam
from fastndp.methods.baselines import has_baseline
from fastndp.methods.exploration import Greedy, Softmax
from fastndp.methods.learners import Returns
from fastndp.settings.merging import merge, nested
from fastndp.settings.tables import Settings, validated
from fastndp.support import limits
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
    "learner.rounds": (0.5, 100),
    "baseline.steps": (0.5, 10_000),
    "validation.every": (1, 1000),
    "validation.paths": (0.5, 5),
    "search.generations": (0.5, 4),
    "search.paths": (0.5, 1),
}
_NEURAL_CONTENDERS: dict[str, Any] = {
    "neural": {"features": {"kind": "neural"}},
    "neural-long": {
        "features": {"kind": "neural"},
        "learner": {"trace_decay": 0.97, "days": 64, "siblings": 2},
    },
}
_LINEAR_CONTENDERS = {
    "gaussians": {"features": {"kind": "rbf"}},
    "quadratic": {"features": {"kind": "quadratic"}},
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


def _neural_defaults(model: ModelBase) -> dict[str, Any]:
    return {
        "transitions": 2_000_000,
        "learner": {"kind": "adam", "discount": 1.0, "level": 0.2 if model.episodic else 0.01},
        "exploration": {"kind": "greedy", "targets": "taken"},
        "control": {"restart_every": 0},
        "validation": {"every": 1000},
        "search": {"generations": 0},
    }


def _kind(table: Mapping[str, Any], name: str) -> Any:
    """Before validation, so anything may stand there."""
    part = merge({}, table).get(name)
    part = merge({}, {name: part[0]})[name] if isinstance(part, list | tuple) and part else part
    return spelled(part.get("kind"), ("neural", "adam")) if isinstance(part, Mapping) else None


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


def _neural_rules(settings: Settings) -> dict[str, Any]:
    control, neural = settings.control, settings.neural
    return {
        "learner.kind: neural features and adam go together, and with no other": (
            bool(neural) != isinstance(settings.learner, Adam)
        ),
        "features: a neural value explores and improves in its own way, and takes no exploration, "
        "control, weights or cost_weight": neural
        and (
            not isinstance(settings.exploration, Greedy)
            or (control.kind, control.every, control.restart_every) != ("optimistic", None, 0)
            or (settings.weights, settings.cost_weight) != (None, 1)
        ),
    }


def _require_fit(model: ModelBase, settings: Settings) -> None:
    """Refuse what is valid key by key but cannot work together."""
    learner, control, pilot = settings.learner, settings.control, settings.pilot
    parts: list[Any] = [*settings.features, settings.exploration, pilot.exploration]
    for part in (*parts, settings.rollout):
        part.check(model)
    own_controls = any(each.chooses_controls(model) for each in settings.features)
    unscored = own_controls or (control.kind == "fixed" and settings.weights is None)
    horizon = learner.steps if isinstance(learner, Returns) else 0
    shortest = min(
        n for n in (control.restart_every, settings.transitions or 0, horizon) if n or not horizon
    )
    if control.kind == "approximate":
        shortest = min(shortest, control.period)
    cells = pilot.transitions * (model.state_size + model.layout.post_size)
    fitted = Returns(discount=learner.discount).steps * (pilot.fit == "returns")
    rules = {
        "learner.discount: must be below 1, because this model's episodes never end": (
            learner.discount == 1 and not (model.episodic or settings.neural)
        ),
        "features: a map that chooses the controls itself cannot be combined with others": (
            own_controls and len(settings.features) > 1
        ),
        "exploration.kind: softmax needs a policy that scores all the candidates; "
        "use epsilon or noise": isinstance(settings.exploration, Softmax) and unscored,
        "pilot.exploration.kind: softmax needs values, which the pilot run has yet to find": (
            isinstance(pilot.exploration, Softmax)
        ),
        "exploration.targets: sampled returns follow the controls taken, so it must be taken": (
            (bool(horizon) and settings.exploration.targets == "greedy")
            or (bool(fitted) and pilot.exploration.targets == "greedy")
        ),
        f"learner.horizon: no return of {horizon:,} steps would be complete; shorten it, or raise "
        "transitions, control.every and control.restart_every": (
            shortest < horizon and not model.episodic
        ),
        f"pilot.transitions: must be above {fitted:,} to fit on returns at this discount": (
            pilot.transitions <= fitted and not model.episodic
        ),
        f"pilot.transitions: its states would fill {cells:,} numbers; "
        f"the limit is {limits.ARRAY_CELLS:,}": cells > limits.ARRAY_CELLS,
        "rollout.base: this model has no baseline policy": (
            bool(settings.rollout.horizon)
            and settings.rollout.base == "baseline"
            and not has_baseline(model)
        ),
    }
    rules |= _neural_rules(settings)
    if broken := [rule for rule, is_broken in rules.items() if is_broken]:
        raise InputError("\n".join(broken))


def _one_method(model: ModelBase, given: Mapping[str, Any]) -> Settings:
    defaults = _model_defaults(model)
    if not _METHOD & model.defaults().keys():
        defaults["recipe"] = "race"
    if _kind(merge(defaults, given), "features") == "neural":
        own = model.defaults() if _kind(model.defaults(), "features") == "neural" else {}
        defaults = merge(merge(defaults, {**_neural_defaults(model), "recipe": "race"}), own)
    asked = validated(merge(defaults, given))
    recipe = _recipe(asked)
    defaults = merge(merge(defaults, _with_effort(asked)), RECIPES[recipe])
    defaults = merge(defaults, asked.learner.needs(defaults))
    if asked.rollout.horizon or recipe == "rollout":
        defaults = merge(defaults, _ROLLOUT_BUDGET)
    settings = validated({**merge(defaults, given), "recipe": recipe})
    _require_fit(model, settings)
    return settings


def _contenders(model: ModelBase, given: Mapping[str, Any], usual: Settings) -> dict[str, Settings]:
    """The user's own, or else all of ours that can honour every given key."""
    found: dict[str, Settings] = {}
    for name, changes in usual.race.contenders.items():
        try:
            found[name] = _one_method(model, merge(given, changes))
        except InputError as error:
            raise InputError(f"race.contenders.{name}: {error}") from None
    if found or usual.weights is not None:
        return found
    kinds = [each.kind for each in usual.features]
    own: dict[str, Any] = {"own": {}} if "features" in model.defaults() and not usual.neural else {}
    for name, changes in (_NEURAL_CONTENDERS | own | _LINEAR_CONTENDERS).items():
        if not ("features" in given or usual.neural) or kinds == [_kind(changes, "features")]:
            with suppress(InputError):
                found[name] = _one_method(model, merge(changes, given))
    return found


def resolve(model: ModelBase, given: Mapping[str, Any]) -> Settings:
    """The given settings, over the recipe, over the model's defaults; checked."""
    usual = _one_method(model, given)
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
