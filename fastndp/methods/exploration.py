"""The exploration rules' settings. Each builds its compiled form."""

from abc import abstractmethod
from typing import Annotated, Literal

from pydantic import field_validator

from fastndp.core.model import ModelBase
from fastndp.errors import InputError
from fastndp.methods.schedule import Schedule, steady
from fastndp.support.schema import Schema, key, one_of, spelled, unknown
from fastndp_kernels.engine import exploration
from fastndp_kernels.lowlevel.arrays import Floats
from fastndp_kernels.lowlevel.structs import Closure

_SCHEDULE = "a number, or {start, end, scale, power}"
_NEIGHBOURS = "neighbours"


class ExplorationSettings(Schema):
    targets: Literal["taken", "greedy"] = key(
        "taken", "learn the values of the controls taken, or of the greedy policy"
    )

    def check(self, model: ModelBase) -> None:
        """Refuse, before any work, what cannot suit this model."""

    @abstractmethod
    def build(self, model: ModelBase, levels: Floats, cost_scale: float) -> Closure | None: ...


def _on_menu(rule: object, amount: Schedule, model: ModelBase) -> Closure:
    return Closure(
        rule, exploration.MenuRule(amount=amount.kernel(), candidates=model.candidates())
    )


class Greedy(ExplorationSettings):
    kind: Literal["greedy"] = "greedy"

    def build(self, model: ModelBase, levels: Floats, cost_scale: float) -> None:
        return None


class Epsilon(ExplorationSettings):
    kind: Literal["epsilon"] = "epsilon"
    epsilon: Schedule = key(steady(0.1), f"chance of a random candidate: {_SCHEDULE}")

    @field_validator("epsilon")
    @classmethod
    def _is_probability(cls, epsilon: Schedule) -> Schedule:
        if max(epsilon.start, epsilon.end) > 1:
            raise ValueError("should be at most 1")
        return epsilon

    def build(self, model: ModelBase, levels: Floats, cost_scale: float) -> Closure:
        return _on_menu(exploration.epsilon_greedy, self.epsilon, model)


class Softmax(ExplorationSettings):
    kind: Literal["softmax"] = "softmax"
    temperature: Schedule | None = key(
        None, f"in units of cost: {_SCHEDULE}; default: 2% of a step's typical cost"
    )

    def build(self, model: ModelBase, levels: Floats, cost_scale: float) -> Closure:
        return _on_menu(exploration.softmax, self.temperature or steady(0.02 * cost_scale), model)


class Noise(ExplorationSettings):
    kind: Literal["noise"] = "noise"
    scale: Schedule = key(steady(1.0), f"multiplies the rule's own noise: {_SCHEDULE}")
    rule: str | None = key(
        None, "one of the model's, or neighbours (along the candidates); default: the model's first"
    )

    def _rule(self, model: ModelBase, levels: Floats) -> str:
        known = [*model.noises(levels), _NEIGHBOURS]
        rule = spelled(self.rule or known[0], known)
        if rule not in known:
            raise InputError(f"exploration.rule: {unknown('rule', rule, known)}")
        return rule

    def check(self, model: ModelBase) -> None:
        self._rule(model, model.first_levels())

    def build(self, model: ModelBase, levels: Floats, cost_scale: float) -> Closure:
        rule = self._rule(model, levels)
        if rule == _NEIGHBOURS:
            return _on_menu(exploration.neighbour_noise, self.scale, model)
        noise = exploration.ModelNoise(
            amount=self.scale.kernel(), perturb=model.noises(levels)[rule]()
        )
        return Closure(exploration.model_noise, noise)


AnyExploration = Annotated[ExplorationSettings, one_of(Greedy, Epsilon, Softmax, Noise)]
