"""All the settings of a training run, validated once for TOML, --set and Python alike."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from fastndp.core.evaluation import Budget, PathCount
from fastndp.methods.baselines import BaselineSettings
from fastndp.methods.exploration import AnyExploration, Greedy, Noise
from fastndp.methods.learners import AnyLearner, BlockLspe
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
    Seed,
    key,
    named_errors,
)
from fastndp.values.neural import Neural


class PolicyIteration(Schema):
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


class Validation(Schema):
    paths: PathCount = key(10, "paths, or episodes, a check")
    steps: PositiveCount = key(
        2000, "steps of each; more if the system is slow, or its episodes long"
    )
    every: Count = key(50_000, "transitions between checks, at first; 0 for none")
    keep_best: bool = key(False, "return the best checked weights, and go back to them on collapse")
    fall_back: bool = key(False, "return the baseline unless beaten by two paired standard errors")


class Search(Schema):
    generations: Annotated[Count, Field(le=100_000)] = key(0, "of CMA-ES; 0 for no search")
    population: Annotated[Count, Field(ge=4, le=10_000)] = key(24, "policies a generation")
    paths: Annotated[Count, Field(ge=1, le=limits.PATHS)] = key(4, "paths, or episodes, a policy")
    steps: PositiveCount = key(4000, "steps of each in the end; the first generation has fewer")
    spread: Positive = key(0.005, "the first generation is about this much dearer than its centre")
    keep_length: bool = key(False, "vary the weights' direction alone; spread is then an angle")
    splitting: bool = key(False, "compare policies by splitting, on paths × steps steps each")
    work: Positive | None = key(
        None, "a network's search is left out if it needs more, as in [race]"
    )


class Race(Schema):
    contenders: dict[str, dict[str, Any]] = key({}, "by name, the settings that each one changes")
    work: Positive = key(12.0, "of the winner's learning: roughly seconds of one core, but counted")


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


class Settings(Schema):
    recipe: Literal["race", "full", "plain", "evaluation", "rollout"] = key(
        "full", "which stages run, by default: race, full, plain, evaluation or rollout"
    )
    effort: Annotated[Positive, Field(ge=1e-3, le=1e5)] = key(
        1.0, "multiplies the work, through the defaults of the keys that you do not give"
    )
    seed: Seed = key(1, "the same seed gives the same bits on one machine")
    transitions: Annotated[Count, Field(le=limits.TRANSITIONS)] | None = key(
        None, "of learning; in a race, by default, as many as race.work pays for"
    )
    weights: Annotated[list[Real] | None, AsList] = key(None, "first weights, in place of a fit")
    cost_weight: NonNegative = key(1.0, "the policy minimises this × immediate cost + value")
    features: Annotated[list[AnyFeatures], Field(min_length=1), BeforeValidator(_as_list)]
    learner: AnyLearner = BlockLspe()
    exploration: AnyExploration = Greedy()
    control: PolicyIteration = PolicyIteration()
    baseline: BaselineSettings = BaselineSettings()
    race: Race = Race()
    pilot: Pilot = Pilot()
    validation: Validation = Validation()
    search: Search = Search()
    rollout: RolloutSettings = RolloutSettings()
    evaluation: Budget = Budget()

    @property
    def neural(self) -> Neural | None:
        return next((each for each in self.features if isinstance(each, Neural)), None)

    def changed(self, tables: Mapping[str, Any]) -> "Settings":
        """With whole tables replaced. Transitions that were given stay."""
        given = {} if self.transitions is None else {"transitions": self.transitions}
        return validated({**self.table(), **tables, **given})

    def table(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


def validated(table: Mapping[str, Any]) -> Settings:
    with named_errors():
        return Settings.model_validate(dict(table))
