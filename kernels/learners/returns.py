"""Batch least squares on M-step returns (eq. 10 of Patrinos and Sarimveis, 2005)."""

from fastndp_kernels.engine.interfaces import Transition
from fastndp_kernels.learners import block
from fastndp_kernels.lowlevel.arrays import Floats, Floats2
from fastndp_kernels.lowlevel.compiler import kernel
from fastndp_kernels.lowlevel.simd import copy
from fastndp_kernels.lowlevel.structs import Struct


class Returns(Struct):
    sums: block.Sums
    horizon: int
    discount: float
    phis: Floats2  # up to twice the horizon of transitions whose returns are not in yet
    costs: Floats
    tails: Floats  # scratch: the discounted cost from each of those to the last
    held: int = 0


@kernel
def _commit(learner: Returns, ended: bool) -> None:
    """Regress the states whose return is complete, and keep the rest."""
    held, horizon, tails = learner.held, learner.horizon, learner.tails
    tails[held] = 0.0
    for t in range(held - 1, -1, -1):
        tails[t] = learner.costs[t] + learner.discount * tails[t + 1]
    complete = held if ended else max(held - horizon + 1, 0)
    beyond = learner.discount**horizon
    for t in range(complete):
        target = tails[t] - beyond * tails[min(t + horizon, held)]
        # With no discount and no trace, A = -B, and λ-LSPE's step is plain least squares.
        block.gather(learner.sums, learner.phis[t], target, 0.0, learner.phis[t], 0.0)
    for t in range(complete, held):
        copy(learner.phis[t], learner.phis[t - complete])
        learner.costs[t - complete] = learner.costs[t]
    learner.held = held - complete


@kernel
def update(learner: Returns, transition: Transition) -> None:
    if transition.first and learner.held:
        _commit(learner, False)
        learner.held = 0
    copy(transition.phi, learner.phis[learner.held])
    learner.costs[learner.held] = transition.cost
    learner.held += 1
    if transition.discount == 0 or learner.held == len(learner.costs):
        _commit(learner, transition.discount == 0)


@kernel
def catch_up(learner: Returns, forget: bool) -> None:
    _commit(learner, False)
    block.catch_up(learner.sums, forget)
    if forget:
        learner.held = 0
