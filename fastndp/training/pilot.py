"""The pilot run: it places the features, and finds the first weights."""

import math

import numpy as np

from fastndp.core.simulation import new_log, new_simulation, run_to
from fastndp.methods.learners import Learner, LearnerSettings, Lstd, Returns
from fastndp.training.state import Training
from fastndp.values.linear import LinearValue
from fastndp_kernels.engine import interfaces, loop
from fastndp_kernels.lowlevel.arrays import Floats, zeros
from fastndp_kernels.lowlevel.structs import run_closure

_RESTART_STATES = 1000


def new_learning(
    value: LinearValue, weights: Floats, learner: Learner, discount: float
) -> loop.Learning:
    return loop.Learning(
        features=value.kernel,
        transition=interfaces.Transition(phi=value.padded(), phi_next=value.padded()),
        weights=weights,
        restart_states=zeros((0, 0)),
        update=learner.update,
        catch_up=learner.catch_up,
        discount=discount,
    )


def _simulation(training: Training, **parts: object) -> loop.Simulation:
    settings = training.settings
    explore = settings.pilot.exploration.build(training.model, training.record.levels, 1.0)
    key = training.key("pilot")
    return new_simulation(training.model, training.pilot_policy, key, explore=explore, **parts)  # type: ignore[arg-type]


def _fit_weights(training: Training, value: LinearValue) -> None:
    """Run the same transitions again, this time through a least-squares learner."""
    settings, record = training.settings, training.record
    pilot, discount = settings.pilot, settings.learner.discount
    fitter: LearnerSettings
    if pilot.fit == "returns":
        fitter = Returns(discount=discount, block=2**62)
    else:
        decay = getattr(settings.learner, "trace_decay", 0.4)
        fitter = Lstd(discount=discount, trace_decay=decay, block=2**62, ridge=1e-3)
    weights = value.padded()
    learner = fitter.build(weights, value.size, None)
    learning = new_learning(value, weights, learner, discount)
    learning.greedy_targets = pilot.exploration.targets == "greedy"
    charged = {"dynamics": training.model.training_dynamics(), "step": value.step}
    run_to(_simulation(training, learning=learning, **charged), pilot.transitions, "fitting")
    run_closure(learner.catch_up, False)
    memory = learner.memory.read()
    record.prior = {name: memory[name] for name in ("a", "b", "gram", "count")}
    if pilot.fit != "lstd" or settings.weights is not None:  # not the sums of these weights' policy
        record.prior |= {"a": np.zeros((0, 0)), "b": np.zeros(0)}
    fitted = np.zeros(value.size) if pilot.fit == "none" else weights
    first = fitted if settings.weights is None else value.padded(settings.weights)
    record.first_weights, record.constant = first[: value.size].copy(), value.constant


def run_pilot(training: Training) -> None:
    settings, model, record = training.settings, training.model, training.record
    log = new_log(model, settings.pilot.transitions)
    run_to(_simulation(training, log=log), settings.pilot.transitions, "pilot run")
    rng = np.random.default_rng(training.key("features"))
    record.cost_scale = math.sqrt(np.mean(log.costs**2)) or 1.0
    if neural := settings.neural:
        record.features = [neural.fit(model, log, record.cost_scale)]
    else:
        record.features = [each.fit(model, log.posts, rng) for each in settings.features]
    kept = rng.permutation(len(log.costs))[:_RESTART_STATES]
    record.pilot_states, record.pilot_posts = log.states[kept], log.posts[kept]
    if isinstance(value := training.value, LinearValue):
        _fit_weights(training, value)
    else:
        record.first_weights, record.constant = np.zeros(value.size), value.constant
