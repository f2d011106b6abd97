"""Rollout: score each candidate by simulating a base policy from it."""

import numpy as np

from fastndp_kernels.engine.loop import Simulation, advance
from fastndp_kernels.engine.menu import Menu, take
from fastndp_kernels.engine.streams import subkey
from fastndp_kernels.lowlevel.arrays import Floats
from fastndp_kernels.lowlevel.compiler import kernel
from fastndp_kernels.lowlevel.structs import Struct, call


class Rollout(Struct):
    base: Simulation
    horizon: int
    samples: int
    discount: float


@kernel
def score(rollout: Rollout, menu: Menu, weights: Floats) -> float:
    """All candidates meet the same noise. It is keyed by the menu, so the policy is stationary."""
    sim, key = rollout.base, rollout.base.key
    for value in menu.posts[0]:
        key = subkey(key, int(np.float64(value).view(np.int64)))
    for index in range(menu.count):
        take(menu, index)
        total = 0.0
        for sample in range(rollout.samples):
            sim.path_key, sim.day = subkey(key, sample), 1
            sim.rng.state = subkey(sim.path_key, 0)
            cost, sim.ended = call(sim.dynamics.step, menu.post, sim.rng, sim.state)
            total += cost
            weight = 1.0
            while sim.day < rollout.horizon and not sim.ended:
                sim.total_cost = 0.0
                advance(sim, 1)
                weight *= rollout.discount
                total += weight * sim.total_cost
        menu.scores[index] += total / rollout.samples
    return 0.0
