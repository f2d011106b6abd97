"""A training under way: what its stages share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from fastndp.core.backtest import Backtest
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
from fastndp.values.base import ValueFunction
from fastndp.values.direct import DirectPolicy, PolicyNetwork
from fastndp.values.linear import LinearValue
from fastndp.values.neural import NeuralValue
from fastndp_kernels.lowlevel.arrays import Floats
from fastndp_kernels.lowlevel.structs import Closure

_RACE_CHECKS = 500  # a race may cost as much as so many checks,
_RACE_STEPS, _SLOW_RACE_CHECKS = 4e7, 60  # but no more steps than this, unless the system is slow
_RACE_WORK, _FINE_TOLERANCE = 1e9, 1e-4  # of a race whose policies' work is known
_QUICK = 500  # the timescale beyond which that work grows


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

    def __post_init__(self) -> None:
        self.settings = self.record.settled(self.settings)

    @cached_property
    def model(self) -> ModelBase:
        """With the control ranges that were derived from the baseline."""
        derived = self.record.derived_keys
        return self.given_model.with_keys(derived) if derived else self.given_model

    @cached_property
    def baseline(self) -> Policy | None:
        return baseline_at(self.model, self.record.levels)

    @property
    def transitions(self) -> int:
        """Those that learning is to make. Only a race that is yet to run leaves them open."""
        return self.settings.transitions or 0

    @cached_property
    def value(self) -> ValueFunction:
        settings, fitted, first = self.settings, self.record.features, self.record.first_weights
        value: ValueFunction
        if neural := settings.neural:
            value = NeuralValue(self.model, neural, fitted[0], settings.learner.discount)
        elif isinstance(network := settings.features[0], PolicyNetwork):
            family = self.model.pathwise(self.record.levels, settings.seed, network)
            assert family
            value = DirectPolicy(family)
        else:
            value = LinearValue(self.model, settings.features, fitted)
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

    def _sampler(self, policy: Policy, step: Closure | None) -> Sampler:
        if replay := self.model.replay("validation"):
            return Backtest(self.model, policy, replay)
        return Sampler(self.model, policy, self.model.training_dynamics(), step)

    def sampler(self, policy: Policy) -> Sampler:
        """For comparing policies, on the least noisy costs."""
        return self._sampler(policy, self.value.step)

    def check_window(self, timescale: int | None = None) -> Window:
        slowest = max(timescale or 0, self.record.timescale or 0)
        return window_of(self.model, self.settings.validation.steps, slowest)

    def judge(self, policy: Policy, weights: Floats) -> Sampler:
        """For comparing policies on exactly the model's costs, made quieter by these weights."""
        return self._sampler(policy, self.value.judging_step(weights))

    def race(self, purpose: str, paths: int, window: Window, like: Policy | None = None) -> Race:
        """`like` is a learned policy of the race, whose steps may be dear."""
        if replay := self.model.replay("validation"):  # one round sees all there is
            return Race(self.key(purpose), len(replay.blocks), window, -1, errors=1)
        a_check = self.settings.validation.paths * (window.steps + window.warmup)
        most = max(_RACE_STEPS, _SLOW_RACE_CHECKS * a_check * (not self.model.episodic))
        budget, work = min(_RACE_CHECKS * a_check, most), self.value.step_work(like) if like else 0
        if not work:
            return Race(self.key(purpose), paths, window, budget)
        slowness = 1 if self.model.episodic else max((self.record.timescale or 0) / _QUICK, 1)
        budget = min(budget, _RACE_WORK * slowness * self.settings.effort / work)
        return Race(self.key(purpose), paths, window, budget, _FINE_TOLERANCE)
