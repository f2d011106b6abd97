"""A training under way: what its stages share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy
from fastndp.core.sampling import Sampler, Window
from fastndp.core.selection import Race
from fastndp.core.simulation import stream_key
from fastndp.core.timescale import window_of
from fastndp.errors import InputError
from fastndp.methods.baselines import baseline_at
from fastndp.settings.tables import Settings
from fastndp.training.record import Record
from fastndp.values.linear import LinearValue
from fastndp_kernels.lowlevel.arrays import Floats

_RACE_CHECKS = 500  # a race may cost as much as so many checks,
_RACE_STEPS, _SLOW_RACE_CHECKS = 4e7, 60  # but no more steps than this, unless the system is slow


@dataclass
class Training:
    """Each property can be asked for once the stage behind it has run."""

    given_model: ModelBase
    settings: Settings
    record: Record
    fixed_policy: Policy | None = None  # the caller's, in place of the baseline, for the pilot run
    due: Callable[[], bool] = lambda: False  # whether it is time for a checkpoint
    save: Callable[[], None] = lambda: None
    _greedy: dict[bytes, Policy] = field(default_factory=dict)  # they remember their timescales

    @cached_property
    def model(self) -> ModelBase:
        """With the control ranges that were derived from the baseline."""
        derived = self.record.derived_keys
        return self.given_model.with_keys(derived) if derived else self.given_model

    @cached_property
    def baseline(self) -> Policy | None:
        return baseline_at(self.model, self.record.levels)

    @cached_property
    def value(self) -> LinearValue:
        value, first = (
            LinearValue(self.model, self.settings.features, self.record.features),
            self.record.first_weights,
        )
        if first is not None and len(first) != value.size:
            raise InputError("model: its features have changed size since training")
        return value

    def greedy(self, weights: Floats) -> Policy:
        if (name := weights.tobytes()) not in self._greedy:
            self._greedy[name] = self.value.policy(weights, cost_weight=self.settings.cost_weight)
        return self._greedy[name]

    @cached_property
    def pilot_policy(self) -> Policy:
        """Without a baseline, the policy of least immediate cost."""
        model = self.model
        return (
            self.fixed_policy
            or self.baseline
            or Policy.from_parts(model, "myopic", model.candidates())
        )

    def key(self, purpose: str, index: int = 0) -> int:
        return stream_key(self.settings.seed, purpose, index)

    def sampler(self, policy: Policy) -> Sampler:
        """For comparing policies, on the least noisy costs."""
        return Sampler(self.model, policy, self.model.training_dynamics(), self.value.step)

    def check_window(self, timescale: int | None = None) -> Window:
        slowest = max(timescale or 0, self.record.timescale or 0)
        return window_of(self.model, self.settings.validation.steps, slowest)

    def race(self, purpose: str, paths: int, window: Window) -> Race:
        a_check = self.settings.validation.paths * (window.steps + window.warmup)
        most = max(_RACE_STEPS, _SLOW_RACE_CHECKS * a_check * (not self.model.episodic))
        return Race(self.key(purpose), paths, window, min(_RACE_CHECKS * a_check, most))
