"""The pilot run: it places the features, and finds the first weights."""

import math

import numpy as np

from fastndp.core.simulation import new_log, new_simulation, run_to, stream_key
from fastndp.errors import InputError
from fastndp.methods.learners import Learner, LearnerSettings, Lstd, Returns
from fastndp.training.record import Training
from fastndp.values.linear import LinearValue
from fastndp_kernels.engine import interfaces, loop
from fastndp_kernels.lowlevel.arrays import Floats, zeros
from fastndp_kernels.lowlevel.structs import run_closure

_RESTART_STATES = 1000


def new_learning(
    basis: LinearValue, weights: Floats, learner: Learner, discount: float
) -> loop.Learning:
    return loop.Learning(
        features=basis.kernel,
        transition=interfaces.Transition(phi=basis.padded(), phi_next=basis.padded()),
        weights=weights,
        restart_states=zeros((0, 0)),
        update=learner.update,
        catch_up=learner.catch_up,
        discount=discount,
    )


def _simulation(job: Training, **parts: object) -> loop.Simulation:
    settings = job.settings
    explore = settings.pilot.exploration.build(job.model, job.levels, 1.0)
    key = stream_key(settings.seed, "pilot")
    return new_simulation(job.model, job.pilot_policy, key, explore=explore, **parts)  # type: ignore[arg-type]


def _fit_weights(job: Training) -> None:
    """Run the same transitions again, this time through a least-squares learner."""
    settings, basis, record = job.settings, job.value, job.record
    pilot, discount = settings.pilot, settings.learner.discount
    fitter: LearnerSettings
    if pilot.fit == "returns":
        fitter = Returns(discount=discount, block=2**62)
    else:
        decay = getattr(settings.learner, "trace_decay", 0.4)
        fitter = Lstd(discount=discount, trace_decay=decay, block=2**62, ridge=1e-3)
    weights = basis.padded()
    learner = fitter.build(weights, basis.size, None)
    learning = new_learning(basis, weights, learner, discount)
    learning.greedy_targets = pilot.exploration.targets == "greedy"
    run_to(_simulation(job, learning=learning, step=basis.term.step), pilot.transitions, "fitting")
    run_closure(learner.catch_up, False)
    sums = {name: getattr(*learner.memory[name]) for name in ("a", "b", "gram", "count")}
    if pilot.fit != "lstd" or settings.weights is not None:
        sums.update(a=np.zeros((0, 0)), b=np.zeros(0))  # not the sums of these weights' policy
    record.put("prior", sums)
    fitted = np.zeros(basis.size) if pilot.fit == "none" else weights[: basis.size]
    first = fitted if settings.weights is None else basis.padded(settings.weights)[: basis.size]
    record.put("weights", {"first": first})


def run_pilot(job: Training) -> None:
    settings, model, record = job.settings, job.model, job.record
    log = new_log(model, settings.pilot.transitions)
    sim = _simulation(job, log=log)
    run_to(sim, settings.pilot.transitions, "pilot run")
    if sim.path and not model.episodic:
        raise InputError("step() ended an episode: build the model with episodic=True")
    rng = np.random.default_rng(stream_key(settings.seed, "features"))
    for at, features in enumerate(settings.features):
        record.put(f"features/{at}", features.fit(model, log.posts, rng))
    kept = rng.permutation(len(log.costs))[:_RESTART_STATES]
    record.put("pilot", {"states": log.states[kept], "posts": log.posts[kept]})
    record.facts["cost_scale"] = math.sqrt(np.mean(log.costs**2)) or 1.0
    _fit_weights(job)
