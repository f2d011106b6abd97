"""Race other learners, on one core: python -m bench.rivals [SECONDS]

It needs `pip install stable-baselines3 idinn`. Each rival learns for so many CPU seconds, and is
credited with its best cost on the way. We then double `effort` until our policy is as good.
"""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from idinn.demand import UniformDemand
from idinn.dual_controller import DualSourcingNeuralController
from idinn.sourcing_model import DualSourcingModel
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import fastndp
import fastndp.gym
from bench.quality import header, row
from bench.timing import Timed, seconds
from fastndp.support.progress import working

Trail = list[tuple[float, float]]  # costs on the way, each with the seconds of learning before it


def feasible_dual_orders(model: Any, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    most, total = model.keys()["max_demand"], states.sum(axis=1)
    least, room = np.maximum(-most - states[:, 0], 0), most * (states.shape[1] + 2) - total
    expedited = np.maximum(np.minimum(actions[:, 0], room), least)
    return np.column_stack([expedited, np.maximum(np.minimum(actions[:, 1], room - expedited), 0)])


def ppo(model: Any, budget: float) -> Trail:
    """Its default settings, on eight environments with normalised observations and rewards."""
    envs = VecNormalize(make_vec_env(lambda: fastndp.gym.make(model), 8, seed=1))
    agent = PPO("MlpPolicy", envs, n_steps=256, seed=1)

    def policy(states: np.ndarray) -> np.ndarray:
        states = np.atleast_2d(states)
        actions = agent.predict(envs.normalize_obs(states), deterministic=True)[0]
        return feasible_dual_orders(model, states, actions) if actions.ndim > 1 else actions

    spent, trail = 0.0, []
    while spent < budget:
        spent += seconds(lambda: agent.learn(16_384, reset_num_timesteps=False))
        trail.append((fastndp.exact_cost(model, policy, tolerance=1e-6), spent))
    return trail


def idinn(model: Any, budget: float) -> Trail:
    """Its default layers, in its own simulator, whose state is not ours.

    It learns in one `fit`: each call starts RMSprop afresh, whose first steps undo the learning.
    """
    keys, controller = model.keys(), DualSourcingNeuralController(activation=torch.nn.CELU())

    def simulator(paths: int) -> DualSourcingModel:
        costs = (0, keys["premium"], keys["holding_cost"], keys["shortage_cost"])
        demand = UniformDemand(0, keys["max_demand"])
        return DualSourcingModel(keys["lead_time"], 0, *costs, 6, demand, paths)

    def cost() -> float:
        """Over 4 million days after a warm-up: its standard error is about 0.03%."""
        fresh, total = simulator(20_000), 0.0
        with torch.no_grad(), torch.random.fork_rng():
            for day in range(230):
                past = (fresh.get_past_regular_orders(), fresh.get_past_expedited_orders())
                fresh.order(*controller.predict(fresh.get_current_inventory(), *past, True))
                total += float(controller.get_last_cost(fresh).mean()) * (day >= 30)
        return total / 200

    trail: Trail = []

    class Watcher:
        """Stands for TensorBoard's writer, which `fit` calls after each epoch."""

        spent, since = 0.0, time.perf_counter()

        def add_scalar(self, name: str, value: float, epoch: int) -> None:
            if (epoch + 1) % 100 == 0:
                self.spent += time.perf_counter() - self.since
                trail.append((cost(), self.spent))
                self.since = time.perf_counter()

        def flush(self) -> None:
            if self.spent > budget:
                raise TimeoutError

    torch.manual_seed(1)
    controller.init_layers(keys["lead_time"], 0)
    # An order that starts at 0 behind the last ReLU never gets a gradient.
    torch.nn.init.constant_(controller.model[-2].bias, 1.5)
    with suppress(TimeoutError):
        controller.fit(simulator(256), 100, 10**6, parameters_lr=1e-3, tensorboard_writer=Watcher())
    return trail


def ours(model: Any, wanted: float) -> tuple[float, float, float]:
    """The effort, cost and seconds, baseline and report included. The baseline is not returned."""
    for effort in 2.0 ** np.arange(-6, 2):
        settings: Any = {"effort": effort, "validation": {"fall_back": False}}
        training = Timed(lambda: fastndp.train(model, **settings))  # noqa: B023 (called at once)
        spent = training()
        if (cost := fastndp.exact_cost(model, training.result.policy)) <= wanted:
            break
    return effort, cost, spent


def table(budget: float) -> Iterator[str]:
    yield header(
        "problem", "optimum", "rival", "its best", "after", "ours", "effort", "after", "ratio"
    )
    dual = fastndp.benchmark("dual-sourcing", lead_time=3, premium=10)
    perishable = fastndp.benchmark("perishable", life=3, issuing="lifo")
    for model, name, rival in (
        (perishable, "PPO", ppo),
        (dual, "PPO", ppo),
        (dual, "idinn", idinn),
    ):
        fastndp.train(model, effort=0.01)  # compiles
        theirs, their_time = min(rival(model, budget))
        effort, cost, spent = ours(model, theirs)
        yield row(
            model.name, f"{fastndp.solve(model).cost:.3f}", name, f"{theirs:.3f}",
            f"{their_time:.0f} s", f"{cost:.3f}", f"1/{1 / effort:g}", f"{spent:.1f} s",
            f"{their_time / spent:.0f}×",
        )  # fmt: skip


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    with working(progress=False, threads=1):
        for line in table(float(sys.argv[1]) if sys.argv[1:] else 60):
            print(line, flush=True)
