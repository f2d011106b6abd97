"""Named recipes, and how they, a model's defaults and the given settings make a run's settings."""

from collections.abc import Mapping
from typing import Any

from fastndp.core.model import ModelBase
from fastndp.errors import InputError
from fastndp.methods.baselines import has_baseline
from fastndp.methods.exploration import Softmax
from fastndp.methods.learners import Returns
from fastndp.settings.merging import merge
from fastndp.settings.tables import Settings, validated
from fastndp.support import limits

_PLAIN = {
    "exploration": {"targets": "taken"},
    "control": {"restart_every": 0},
    "validation": {"keep_best": False, "fall_back": False},
    "search": {"generations": 0},
}
# What each changes of the model's defaults, which are those of `full`.
RECIPES: dict[str, dict[str, Any]] = {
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
_ROLLOUT_BUDGET = {"evaluation": {"paths": 20, "steps": 250}}  # each decision simulates thousands


def _model_defaults(model: ModelBase) -> dict[str, Any]:
    explored = {"kind": "noise"} if has_baseline(model) else {"kind": "epsilon", "epsilon": 1.0}
    general: dict[str, Any] = {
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


def _recipe(asked: Settings) -> str:
    """Two settings can mean only one recipe each, so they need not name it."""
    if asked.rollout.horizon and asked.rollout.base == "baseline":
        return "rollout"
    return "evaluation" if asked.control.kind == "fixed" else asked.recipe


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
        n for n in (control.restart_every, settings.transitions, horizon) if n or not horizon
    )
    if control.kind == "approximate":
        shortest = min(shortest, control.period)
    cells = pilot.transitions * (model.state_size + model.layout.post_size)
    fitted = Returns(discount=learner.discount).steps * (pilot.fit == "returns")
    rules = {
        "learner.discount: must be below 1, because this model's episodes never end": (
            learner.discount == 1 and not model.episodic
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
    if broken := [rule for rule, is_broken in rules.items() if is_broken]:
        raise InputError("\n".join(broken))


def resolve(model: ModelBase, given: Mapping[str, Any]) -> Settings:
    """The given settings, over the recipe, over the model's defaults; checked."""
    defaults = _model_defaults(model)
    asked = validated(merge(defaults, given))
    recipe = _recipe(asked)
    defaults = merge(defaults, RECIPES[recipe])
    defaults = merge(defaults, asked.learner.needs(defaults))
    if asked.rollout.horizon or recipe == "rollout":
        defaults = merge(defaults, _ROLLOUT_BUDGET)
    settings = validated({**merge(defaults, given), "recipe": recipe})
    _require_fit(model, settings)
    return settings
