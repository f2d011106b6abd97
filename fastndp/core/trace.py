"""States, actions and costs along paths."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastndp.core.adoption import AnyPolicy, adopt
from fastndp.core.failures import kernel_errors
from fastndp.core.model import ModelBase, require_model
from fastndp.core.simulation import new_log, new_simulation, run_to, stream_key
from fastndp.errors import InputError
from fastndp.support import limits
from fastndp.support.files import Folder, csv_text, path_of, write_csv
from fastndp.support.schema import PositiveCount, Seed, parsed
from fastndp_kernels.engine import loop


@dataclass(frozen=True)
class Trace:
    """What happened on each path. After an episode's end, all is NaN.

    Attributes
    ----------
    states : array [path, step, number]
        The state in which each decision was made.
    actions : array [path, step], or [path, step, number] for vector actions
    costs : array [path, step]
        Each step's cost, that of its action included. `rewards` is their negative.
    lengths : array [path]
        The steps that each path has.
    """

    states: np.ndarray = field(repr=False)
    actions: np.ndarray = field(repr=False)
    costs: np.ndarray = field(repr=False)
    lengths: np.ndarray
    model: ModelBase

    @property
    def rewards(self) -> np.ndarray:
        return 0.0 - self.costs

    def columns(self) -> dict[str, np.ndarray]:
        """A row a step, with a column for each named number. `pandas.DataFrame` takes it."""
        model, made = self.model, np.arange(self.costs.shape[1]) < self.lengths[:, None]
        paths, steps = np.nonzero(made)
        actions = self.actions[made].reshape(len(steps), -1)
        return {
            "path": paths,
            "step": steps,
            **dict(zip(model.state_names, self.states[made].T, strict=True)),
            **dict(zip(model.action_names, actions.T, strict=True)),
            model.reward_name or "cost": (self.rewards if model.reward_name else self.costs)[made],
        }

    def csv(self) -> bytes:
        """The columns as the text of a CSV file, in UTF-8."""
        columns = self.columns()
        plain = [
            each.astype(np.int64) if (each == np.clip(np.rint(each), -1e15, 1e15)).all() else each
            for each in columns.values()
        ]
        return csv_text([list(columns), *zip(*(each.tolist() for each in plain), strict=True)])

    def save(self, file: Folder, *, overwrite: bool = False) -> None:
        """Write a CSV file."""
        write_csv(path_of("file", file), self.csv(), overwrite)


def simulate(
    model: ModelBase, policy: AnyPolicy, *, paths: int = 1, steps: int = 100, seed: int = 0
) -> Trace:
    """Play a policy from the model's start, and keep all that happens.

    Parameters
    ----------
    model : model
        A built-in model or your own.
    policy : Policy or callable
        As for `evaluate`.
    paths, steps : int
        How many paths, and the most steps of each. There is no warm-up.
    seed : int
        The paths meet the random numbers of `evaluate` with this seed, whatever the policy.

    Returns
    -------
    Trace
        With `states`, `actions` and `costs`, each indexed [path, step, ...].

    Examples
    --------
    >>> trace = fastndp.simulate(fastndp.LostSales(lead_time=2), lambda state: 4, paths=3, steps=50)
    >>> trace.states.shape, trace.actions.shape
    ((3, 50, 2), (3, 50))
    """
    require_model(model)
    paths, steps = parsed("paths", PositiveCount, paths), parsed("steps", PositiveCount, steps)
    sizes = (model.public_state_size, len(model.action_names))
    if paths * steps * (sum(sizes) + model.layout.post_size) > limits.ARRAY_CELLS:
        raise InputError(f"paths × steps: the trace would hold over {limits.ARRAY_CELLS:,} numbers")
    key, log = stream_key(parsed("seed", Seed, seed), "evaluation"), new_log(model, steps)
    sim = new_simulation(model, adopt(model, policy), key, log=log)
    sim.stop_at_end = True
    shapes: list[Any] = [(sizes[0],), (sizes[1],) if sizes[1] > 1 else (), ()]
    states, actions, costs = (np.full((paths, steps, *shape), np.nan) for shape in shapes)
    lengths = np.zeros(paths, np.int64)
    translation = model.translation()
    for path in range(paths):
        log.count = sim.time = 0
        with kernel_errors():
            loop.begin_path(sim, path)
        run_to(sim, steps)
        made = slice(log.count)
        states[path, made] = model.to_public_states(log.states[made])
        actions[path, made] = translation.actions(
            log.states[made], log.posts[made], log.actions[made]
        )
        costs[path, made], lengths[path] = log.costs[made], log.count
    return Trace(states, actions, costs, lengths, model)
