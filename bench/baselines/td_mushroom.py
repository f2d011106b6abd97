"""MushroomRL's SARSA(λ) on Gaussian features, its nearest learner to our TD(λ).

It needs older libraries than fastndp, so it is a program of its own: for each count of steps on
standard input it prints the CPU seconds a step. Its environment only replays recorded states,
so simulating the retailer costs it nothing.
"""

import sys
import time
from typing import Any

import numpy as np
from mushroom_rl.algorithms.value import SARSALambdaContinuous
from mushroom_rl.approximators.parametric import LinearApproximator
from mushroom_rl.core import Core, Environment, MDPInfo
from mushroom_rl.features import Features
from mushroom_rl.features.tensors import ConstantTensor, GaussianRBFTensor
from mushroom_rl.policy import EpsGreedy
from mushroom_rl.utils.parameters import Parameter
from mushroom_rl.utils.spaces import Box, Discrete


class Replay(Environment):
    def __init__(self, states: np.ndarray, costs: np.ndarray, controls: int) -> None:
        self.states, self.costs, self.time = states, costs, 0
        space = Box(states.min(axis=0), states.max(axis=0))
        super().__init__(MDPInfo(space, Discrete(controls), 0.99, np.inf))

    def reset(self, state: Any = None) -> np.ndarray:
        return self.states[self.time]

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, dict[str, Any]]:
        self.time = (self.time + 1) % len(self.costs)
        return self.states[self.time], -self.costs[self.time], False, {}


def _features(form: str, centres: np.ndarray, scale: float) -> Any:
    if form == "own":  # several times quicker than its list of GaussianRBF objects
        gaussians = GaussianRBFTensor(centres, np.full(centres.shape[1], scale))
        return Features(tensor_list=[ConstantTensor(), gaussians])

    def at_once(state: np.ndarray) -> np.ndarray:
        gaps = centres - state
        return np.concatenate(([1.0], np.exp(np.einsum("ij,ij->i", gaps, gaps) / -scale)))

    return Features(n_outputs=len(centres) + 1, function=at_once)


def main(file: str, form: str) -> None:
    given = np.load(file)
    centres, controls = given["centres"], int(given["controls"])
    environment = Replay(given["states"], given["costs"], controls)
    shapes = {"input_shape": (len(centres) + 1,), "output_shape": (controls,)}
    agent = SARSALambdaContinuous(
        environment.info,
        EpsGreedy(Parameter(0.0)),
        LinearApproximator,
        Parameter(1e-3),
        0.8,
        _features(form, centres, 2 * float(given["width"]) ** 2),
        {**shapes, "n_actions": controls},
    )
    core = Core(agent, environment)
    for line in sys.stdin:
        began = time.process_time()
        core.learn(n_steps=int(line), n_steps_per_fit=1, quiet=True)
        print((time.process_time() - began) / int(line), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
