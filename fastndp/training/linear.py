"""Learn a linear value, inside the one compiled loop."""

import copy
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from fastndp.core.failures import kernel_errors
from fastndp.core.operations import Operations
from fastndp.core.simulation import Kernel, Pace, fused_advance, new_simulation
from fastndp.methods.learners import Prior, System
from fastndp.methods.memory import Arrays, Memory, same_names
from fastndp.support.progress import thread_count
from fastndp.training.learning import Learning
from fastndp.training.operations import count_operations
from fastndp.training.pilot import new_learning
from fastndp.training.state import Training
from fastndp.values.linear import LinearValue
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, constant
from fastndp_kernels.lowlevel.structs import run_closure

# Fused code may round differently, so it takes over at a fixed transition: later than any default
# run ends, and about when it is ready.
_FUSED_FROM = 2_000_000


class LinearLearning(Learning):
    stops_anywhere = True
    _fused: Callable[[], Kernel] | None = None  # waits for it

    def __init__(self, training: Training) -> None:
        self.training, self._pace = training, Pace()
        self._build()
        sim, learning = self.sim, self.sim.learning
        self._weights = Memory(
            (learning, same_names("weights")), (sim.policy, {"acting_weights": "weights"})
        )
        self._position = Memory(
            (sim, same_names("state path path_key day time total_cost ended listed listed_rows")),
            (learning.transition, same_names("phi cost first")),
            (learning, same_names("pending")),
        )
        super().__init__(training)

    def _build(self) -> None:
        training, settings, value = self.training, self.training.settings, self.training.value
        assert isinstance(value, LinearValue)
        first, period = training.record.first_weights, settings.control.period
        acting = training.greedy(first)
        if not period and (settings.weights is None or training.fixed_policy):
            acting = training.pilot_policy
        self.sim = sim = new_simulation(
            training.model,
            acting,
            training.key("learning"),
            explore=settings.exploration.build(
                training.model, training.record.levels, training.record.cost_scale
            ),
            dynamics=training.model.training_dynamics(),
            step=value.step,
        )
        # Improving after every transition needs no copy: the policy reads the learner's weights.
        shared = period == 1 and settings.control.kind == "optimistic"
        weights = sim.policy.weights if shared else value.padded(first)
        prior = training.record.prior
        known = Prior(prior["a"], prior["b"], prior["gram"], int(prior["count"]), value.constant)
        self.learner = settings.learner.build(weights, value.size, known)
        sim.learning = learning = new_learning(
            value, weights, self.learner, settings.learner.discount
        )
        learning.features = sim.policy.features if period else copy.deepcopy(value.kernel)
        learning.greedy_targets = settings.exploration.targets == "greedy"
        learning.improve_every = 0 if shared else period
        learning.forget = settings.control.kind == "approximate"
        learning.restart_every = settings.control.restart_every
        learning.restart_states = constant(training.record.pilot_states)

    @property
    def weights(self) -> Floats:
        return self.sim.learning.weights[: self.training.value.size].copy()

    @property
    def time(self) -> int:
        return self.sim.time

    @property
    def stage(self) -> int:
        return self.sim.stage

    def advance(self, until: int) -> Iterator[int]:
        yield from self._pace.advance(self.sim, min(until, _FUSED_FROM) if self._fused else until)
        if self._fused and self.time < until:
            yield from self._pace.advance(self.sim, until, self._fused())

    def run(self) -> None:
        """A long run's loop is fused meanwhile, on another thread if it may use one."""
        with ThreadPoolExecutor(1) as pool:
            if self.total > _FUSED_FROM:
                fusing = pool.submit(fused_advance, self.sim)
                self._fused = fusing.result
                if thread_count() == 1:
                    fusing.result()
            super().run()

    def operations(self) -> tuple[float, dict[str, Operations | None]]:
        candidates, rows = self.sim.listed / self.time, self.sim.listed_rows / self.time
        return candidates, count_operations(self.training, rows, candidates)

    def _totals(self) -> dict[str, float]:
        return {"total_cost": self.sim.total_cost, "episodes": self.sim.path}

    def _gram(self) -> Floats2 | None:
        system = self._system()
        return system and system.gram

    def _system(self) -> System | None:
        return self.learner.system()

    def _learnt(self) -> Arrays:
        return self.learner.memory.read() | self._weights.read()

    def _recall(self, learnt: Arrays) -> None:
        self.learner.memory.write(learnt)
        self._weights.write(learnt)

    def _go_back(self) -> None:
        super()._go_back()
        sim = self.sim
        sim.state[:] = sim.learning.restart_states[sim.time % len(sim.learning.restart_states)]
        sim.learning.pending = False

    def _last_weights(self) -> Floats:
        """With a last, partial block counted. An extended run goes on without it."""
        learning = copy.deepcopy(self.sim.learning)
        with kernel_errors():
            run_closure(learning.catch_up, False)
        return learning.weights[: self.training.value.size]
