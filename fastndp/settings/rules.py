"""Refuse settings that are valid key by key, but cannot work together."""

from typing import Any

from fastndp.core.model import ModelBase
from fastndp.errors import InputError
from fastndp.methods.adam import Adam
from fastndp.methods.baselines import has_baseline
from fastndp.methods.exploration import Greedy, Softmax
from fastndp.methods.learners import Returns
from fastndp.settings.tables import Settings
from fastndp.support import limits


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


def require_fit(model: ModelBase, settings: Settings) -> None:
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
