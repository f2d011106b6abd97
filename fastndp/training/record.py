"""All that a run has found so far: what a checkpoint holds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy
from fastndp.errors import InputError
from fastndp.settings.tables import Settings
from fastndp.values.linear import LinearValue
from fastndp_kernels.lowlevel.arrays import Floats


@dataclass
class Record:
    """Arrays have names like "history/weights"; facts are what JSON can hold."""

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)

    def group(self, name: str) -> dict[str, np.ndarray]:
        prefix = name + "/"
        return {key[len(prefix) :]: a for key, a in self.arrays.items() if key.startswith(prefix)}

    def put(self, name: str, arrays: Mapping[str, Any]) -> None:
        self.arrays.update({f"{name}/{key}": np.array(value) for key, value in arrays.items()})

    def drop(self, name: str) -> None:
        for key in self.group(name):
            del self.arrays[f"{name}/{key}"]


@dataclass
class Training:
    """A run under way. Each property can be asked for once the stage behind it has run."""

    given_model: ModelBase
    settings: Settings
    record: Record
    fixed_policy: Policy | None = None  # the caller's, in place of the baseline, for the pilot run
    due: Callable[[], bool] = lambda: False  # whether it is time for a checkpoint
    save: Callable[[], None] = lambda: None

    @property
    def levels(self) -> Floats:
        return self.record.arrays["baseline/levels"]

    @cached_property
    def model(self) -> ModelBase:
        """With the control ranges that were derived from the baseline."""
        derived = self.record.facts["derived"]
        return self.given_model.with_keys(derived) if derived else self.given_model

    @cached_property
    def baseline(self) -> Policy | None:
        return self.model.baseline(self.levels)

    @cached_property
    def value(self) -> LinearValue:
        maps = self.settings.features
        fitted = [self.record.group(f"features/{at}") for at in range(len(maps))]
        basis = LinearValue(self.model, maps, fitted)
        if len(self.record.arrays.get("weights/first", basis.affects_decisions)) != basis.size:
            raise InputError("model: its features have changed size since training")
        return basis

    @property
    def cost_scale(self) -> float:
        """A step's root-mean-square cost in the pilot run: the unit of all derived costs."""
        return float(self.record.facts["cost_scale"])

    def greedy(self, weights: Floats) -> Policy:
        return self.value.policy(weights, cost_weight=self.settings.cost_weight)

    @property
    def pilot_policy(self) -> Policy:
        """Without a baseline, the policy of least immediate cost."""
        model = self.model
        return (
            self.fixed_policy
            or self.baseline
            or Policy.from_parts(model, "myopic", model.candidates())
        )
