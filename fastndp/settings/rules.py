"""Refuse settings that are valid key by key, but cannot work together."""

from typing import Any

from fastndp.core.model import ModelBase
from fastndp.errors import InputError
from fastndp.methods.adam import Adam
from fastndp.methods.baselines import has_baseline
from fastndp.methods.descent import Gradient
from fastndp.methods.exploration import Greedy, Softmax
from fastndp.methods.learners import Returns
from fastndp.settings.tables import PolicyIteration, Settings
from fastndp.support import limits
from fastndp.values.direct import PolicyNetwork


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


def _require_gradient_fit(model: ModelBase, settings: Settings) -> None:
    """Where a policy network gives the one candidate, a value has nothing to choose between."""
    is_direct = [isinstance(each, PolicyNetwork) for each in settings.features]
    is_needed = not model.lists_controls
    if not (any(is_direct) or is_needed or isinstance(settings.learner, Gradient)):
        return
    if is_direct != [True] or not isinstance(settings.learner, Gradient):
        reason = f"{model.name} learns only so" if is_needed else "and with no other"
        raise InputError(f"learner.kind: policy features and gradient go together; {reason}")
    unused = {
        "weights": settings.weights is not None,
        "cost_weight": settings.cost_weight != 1,
        "exploration": not isinstance(settings.exploration, Greedy),
        "control": settings.control != PolicyIteration(kind="optimistic"),
        "race": settings.race.contenders,
        "search": settings.search.generations,
        "rollout": settings.rollout.horizon,
    }
    for name in (name for name, is_set in unused.items() if is_set):
        raise InputError(f"{name}: plays no part in learning by the gradient; leave it out")


def require_fit(model: ModelBase, settings: Settings) -> None:
    _require_gradient_fit(model, settings)
    if isinstance(settings.learner, Gradient):
        return settings.features[0].check(model)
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
        "search.splitting: this model has no measure of danger": (
            settings.search.splitting and model.danger() is None
        ),
        "rollout.base: this model has no baseline policy": (
            bool(settings.rollout.horizon)
            and settings.rollout.base == "baseline"
            and not has_baseline(model)
        ),
    }
    rules |= _neural_rules(settings)
    if broken := [rule for rule, is_broken in rules.items() if is_broken]:
        raise InputError("\n".join(broken))
