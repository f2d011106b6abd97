"""The optimal policy of a solved model."""

from typing import Any

import numpy as np

from fastndp.core.failures import kernel_errors
from fastndp.core.policy import Policy
from fastndp.errors import InputError, RunError
from fastndp.exact.iteration import Answer, Start, iterate
from fastndp.exact.listing import Rules, tabulate
from fastndp.exact.options import Options
from fastndp.exact.process import Process
from fastndp.exact.spaces import Space
from fastndp_kernels.exact import lookup
from fastndp_kernels.lowlevel.structs import Closure


class ExactPolicy(Policy):
    """Called on a state that the solve never reached, it solves onward from there."""

    def __init__(
        self, rules: Rules, process: Process, space: Space, answer: Answer, options: Options
    ) -> None:
        kernel = rules.controls.kernel()
        process.choices.flags.writeable = False  # so that clones share it
        choices = lookup.Lookup(
            candidates=kernel.candidates,
            locate=space.locate,
            choices=process.choices,
            by_action=process.by_action,
        )
        kernel.candidates = Closure(lookup.chosen_candidate, choices)
        super().__init__(rules.model, kernel, "exact")
        self._rules, self._space, self._answer, self._options = rules, space, answer, options

    def _act(self, states: np.ndarray) -> np.ndarray:
        try:
            return super()._act(states)
        except RunError as error:
            if not isinstance(error.__cause__, lookup.UnsolvedError):
                raise
            places = np.empty(len(states), np.int64)
            kernel: Any = self.kernel()
            with kernel_errors():
                lookup.find_choices(kernel.candidates.data, kernel.menu, states.copy(), places)
        unsolved = places < 0
        further = self._solved_from(states[unsolved])
        actions = np.concatenate([super()._act(states[~unsolved]), further])
        return actions[np.argsort(np.argsort(unsolved, kind="stable"))]

    def _solved_from(self, states: np.ndarray) -> np.ndarray:
        """The actions of an episode that ends at the solved states, and is charged their values."""
        rules, options, answer = self._rules, self._options, self._answer
        refusal = f"state: the exact solution never reaches {states[0].tolist()}"
        if rules.outcomes is None:
            raise InputError(f"{refusal}, which is outside expectation.state_shape")
        discount = 1.0 if options.discount is None else options.discount
        is_average = options.discount is None and not rules.model.episodic
        options = options.model_copy(update={"method": "auto"})
        try:
            solved = (self._space.locate, discount * answer.values)
            process, space, numbers = tabulate(rules, states, options, solved)
            start = Start(numbers, np.full(len(numbers), 1 / len(numbers)))
            further = iterate(process, options, start, -answer.cost if is_average else 0.0)
        except (InputError, RunError) as error:
            raise InputError(f"{refusal}, and solving from there failed: {error}") from None
        return Policy._act(ExactPolicy(rules, process, space, further, options), states)
