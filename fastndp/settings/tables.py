"""All the settings of a training run, validated once for TOML, --set and Python alike."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from fastndp.core.evaluation import Budget
from fastndp.core.model import ModelBase
from fastndp.errors import InputError
from fastndp.methods.baselines import BaselineSettings
from fastndp.methods.exploration import AnyExploration, Greedy, Noise, Softmax
from fastndp.methods.learners import AnyLearner, BlockLspe, Returns
from fastndp.methods.rollout import RolloutSettings
from fastndp.settings.features import AnyFeatures
from fastndp.support import limits
from fastndp.support.schema import (
    AsList,
    Count,
    NonNegative,
    Positive,
    PositiveCount,
    Real,
    Schema,
    key,
    named_errors,
)


class Control(Schema):
    kind: Literal["optimistic", "approximate", "fixed"] = key(
        "optimistic",
        "optimistic or approximate policy iteration; fixed only evaluates the pilot run's policy",
    )
    every: PositiveCount | None = key(
        None, "transitions between improvements; default: 1, or 20,000 if approximate"
    )
    restart_every: Count = key(0, "transitions between jumps to a state of the pilot run; 0: none")

    @property
    def period(self) -> int:
        """0 if the policy is never improved."""
        default = {"optimistic": 1, "approximate": 20_000}
        return (self.every or default[self.kind]) if self.kind in default else 0


class Pilot(Schema):
    transitions: Annotated[Count, Field(ge=10)] = key(20_000, "run under the baseline, if any")
    exploration: AnyExploration = key(Noise(), "as the [exploration] table")
    fit: Literal["lstd", "returns", "none"] = key("lstd", "how it finds the first weights")


class Validation(Budget):
    paths: Annotated[Count, Field(ge=2, le=limits.PATHS)] = key(10, "paths, or episodes, a check")
    steps: PositiveCount = key(2000, "steps of each")
    every: Count = key(50_000, "transitions between checks, at first; 0 for none")
    keep_best: bool = key(False, "return the best checked weights, and go back to them on collapse")
    fall_back: bool = key(False, "return the baseline unless beaten by two paired standard errors")


class Search(Schema):
    generations: Annotated[Count, Field(le=100_000)] = key(0, "of CMA-ES; 0 for no search")
    population: Annotated[Count, Field(ge=4, le=10_000)] = key(24, "policies a generation")
    paths: Annotated[Count, Field(ge=1, le=limits.PATHS)] = key(4, "paths, or episodes, a policy")
    steps: PositiveCount = key(4000, "steps of each in the end; the first generation has a quarter")
    spread: Positive = key(0.005, "the first generation is about this much dearer than its centre")


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


class Settings(Schema):
    seed: Count = key(1, "the same seed gives the same bits on one machine")
    transitions: Annotated[Count, Field(le=limits.TRANSITIONS)] = key(500_000, "of learning")
    weights: Annotated[list[Real] | None, AsList] = key(None, "first weights, in place of a fit")
    cost_weight: NonNegative = key(1.0, "the policy minimises this × immediate cost + value")
    features: Annotated[list[AnyFeatures], Field(min_length=1), BeforeValidator(_as_list)]
    learner: AnyLearner = BlockLspe()
    exploration: AnyExploration = Greedy()
    control: Control = Control()
    baseline: BaselineSettings = BaselineSettings()
    pilot: Pilot = Pilot()
    validation: Validation = Validation()
    search: Search = Search()
    rollout: RolloutSettings = RolloutSettings()
    evaluation: Budget = Budget()

    def table(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


def _tabled(name: str, value: Any) -> Any:
    """Write `learner = "td"` and Python's settings objects as tables."""
    if isinstance(value, Schema):
        return value.model_dump(exclude_none=True)
    if isinstance(value, str) and name in ("features", "learner", "exploration", "control"):
        return {"kind": value}
    return value


def _same_kind(base: Mapping[str, Any], changes: Mapping[str, Any]) -> bool:
    return changes.get("kind", base.get("kind")) == base.get("kind", changes.get("kind"))


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Tables merge key by key, unless the kind changes; then only the discount carries over."""
    result = dict(base)
    for name, given in changes.items():
        old, new = _tabled(name, base.get(name)), _tabled(name, given)
        if isinstance(old, list) and isinstance(new, Mapping) and old:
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


def _defaults(model: ModelBase, given: Mapping[str, Any]) -> dict[str, Any]:
    general = {
        "features": {"kind": "rbf"},
        "learner": {"kind": "block-lspe", "discount": 1.0 if model.episodic else 0.99},
        "exploration": {"kind": "noise", "targets": "greedy"},
        "control": {"kind": "optimistic", "restart_every": 0 if model.episodic else 500},
        "pilot": {"exploration": {"kind": "noise"}},
        "validation": {"keep_best": True, "fall_back": True},
        "search": {"generations": 30, "steps": 2000},
    }
    if model.episodic:
        episodes = {"validation": {"paths": 200}, "search": {"paths": 100}}
        general = merge(general, {**episodes, "evaluation": {"paths": 2000}})
    if model.baseline(model.first_levels()) is None:
        general["pilot"] = {"exploration": {"kind": "epsilon", "epsilon": 1.0}}
    if model.layout.max_candidates == 1:
        general = merge(general, {"control": {"kind": "fixed"}})
    defaults = merge(general, model.defaults())
    chosen = merge(defaults, given)

    def kind(table: Mapping[str, Any], name: str) -> Any:
        return table[name].get("kind") if isinstance(table[name], Mapping) else None

    if kind(chosen, "control") == "fixed":
        defaults["exploration"] = {"kind": "greedy"}
        defaults["validation"] = {**defaults["validation"], "every": 0}
    if kind(chosen, "control") == "fixed" or any(
        kind(chosen, name) != kind(defaults, name) for name in ("learner", "control")
    ):
        # Whoever names a method wants that method's result, with no search or safety net after it.
        plain = {
            "exploration": {"targets": "taken"},
            "control": {"restart_every": 0},
            "validation": {"keep_best": False, "fall_back": False},
            "search": {"generations": 0},
        }
        defaults = merge(defaults, plain)
    rollout = chosen.get("rollout")
    if isinstance(rollout, Mapping) and rollout.get("horizon") not in (None, 0, "0"):
        defaults = merge(defaults, {"evaluation": {"paths": 20, "steps": 250}})
        if rollout.get("base", "baseline") == "baseline":
            off = {"transitions": 0, "search": {"generations": 0}, "pilot": {"fit": "none"}}
            defaults = merge(defaults, off)
    return defaults


def _require_fit(model: ModelBase, settings: Settings) -> None:
    """Refuse what is valid key by key but cannot work together."""
    learner, control, pilot = settings.learner, settings.control, settings.pilot
    parts: list[Any] = [*settings.features, settings.exploration, pilot.exploration]
    for part in (*parts, settings.rollout):
        part.check(model)
    has_baseline = model.baseline(model.first_levels()) is not None
    own_controls = any(each.chooses_controls for each in settings.features)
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
            and not has_baseline
        ),
    }
    if broken := [rule for rule, is_broken in rules.items() if is_broken]:
        raise InputError("\n".join(broken))


def validated(table: Mapping[str, Any]) -> Settings:
    with named_errors():
        return Settings.model_validate(dict(table))


def resolve(model: ModelBase, given: Mapping[str, Any]) -> Settings:
    """The model's defaults under the given settings, checked."""
    settings = validated(merge(_defaults(model, given), given))
    _require_fit(model, settings)
    return settings
