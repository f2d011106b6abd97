"""Gymnasium environments that step the models' compiled code. See docs/gymnasium.md."""

import math
from functools import partial
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec, WrapperSpec

from fastndp.core.failures import kernel_errors
from fastndp.core.model import ModelBase, require_model
from fastndp.errors import InputError
from fastndp.models import FOLDERS, model_class
from fastndp.support import limits
from fastndp.support.schema import PositiveCount, Schema, named_errors
from fastndp_kernels.engine import actions
from fastndp_kernels.engine import environment as kernels
from fastndp_kernels.engine.streams import Stream
from fastndp_kernels.lowlevel.arrays import constant, zeros
from fastndp_kernels.lowlevel.structs import Closure

_DEFAULT_HORIZON = 1000  # of a model whose episodes never end


class JointDiscrete(spaces.MultiDiscrete):
    """A `MultiDiscrete` whose `sample` also takes a mask with an axis for each number."""

    def sample(self, mask: Any = None, *others: Any, **named: Any) -> Any:
        if not isinstance(mask, np.ndarray):
            return super().sample(mask, *others, **named)
        allowed = np.argwhere(mask)
        return self.start + (self.np_random.choice(allowed) if len(allowed) else 0)


class _Options(Schema):
    horizon: PositiveCount | None = None
    max_episode_steps: PositiveCount | None = None  # Gymnasium's word for the same
    flat: bool = False
    actions: Literal["own", "place"] = "own"
    render_mode: str | None = None  # some libraries always ask for one


def _by_place(model: ModelBase, rule: actions.ActionRule) -> actions.ActionRule:
    if not rule.by_label:
        raise InputError(f"actions: {model.name} takes only its own actions")
    return actions.ActionRule(
        act=Closure(actions.act_by_place, rule.act.data),
        allow=Closure(actions.allow_places, rule.act.data),
        low=zeros(1),
        high=constant([model.layout.max_candidates - 1]),
    )


def _box(low: Any, high: Any, size: int) -> spaces.Box:
    is_whole = np.result_type(np.asarray(low), np.asarray(high)).kind == "i"
    high = np.maximum(high, np.add(low, 1)) if is_whole else high
    low, high = (np.broadcast_to(each, size).copy() for each in (low, high))
    return spaces.Box(low, high, dtype=np.int64 if is_whole else np.float64)


class Environment(gymnasium.Env[np.ndarray, Any]):
    """A model as a Gymnasium environment. The reward is minus the cost."""

    def __init__(self, model: ModelBase, **options: Any) -> None:
        require_model(model)
        with named_errors():
            chosen = _Options(**options)
        self.model, self._options, found = model, options, model.spaces()
        self._given_horizon = chosen.horizon or chosen.max_episode_steps
        self.horizon = self._given_horizon or (math.inf if model.episodic else _DEFAULT_HORIZON)
        rule = _by_place(model, found.rule) if chosen.actions == "place" else found.rule
        self._joint, self._low = found.joint, rule.low.astype(np.int64 if rule.whole else float)
        self._sizes = tuple(map(int, rule.high - rule.low + 1)) if rule.whole else ()
        if chosen.flat and not (self._joint and rule.allow):
            raise InputError(f"flat: {model.name} has too many actions to number them all")
        self._flat = chosen.flat or len(self._sizes) == 1
        entries = (math.prod if self._joint else sum)(self._sizes) if rule.allow else 0
        if entries > limits.ARRAY_CELLS:
            raise InputError(
                f"model: the action mask would have {entries:,} entries, and the limit is "
                f"{limits.ARRAY_CELLS:,}; lower its capacities"
            )
        ends = np.cumsum(self._sizes).tolist()
        self._parts = [slice(end - size, end) for size, end in zip(self._sizes, ends, strict=True)]
        self.action_space = self._action_space(rule)
        self.observation_space = _box(*found.state_bounds, model.public_state_size)
        self._episode = kernels.Episode(
            dynamics=found.dynamics or model.dynamics(),
            rule=rule,
            menu=model.layout.menu(),
            action=zeros(len(rule.low)),
            state=zeros(model.state_size),
            observation=zeros(model.public_state_size),
            mask=zeros(entries, np.int8),
            rng=Stream(),
        )
        self._steps: int | None = None  # None unless an episode is under way

    def _action_space(self, rule: actions.ActionRule) -> spaces.Space[Any]:
        if not rule.whole:
            return _box(rule.low, rule.high, len(rule.low))
        if len(self._sizes) == 1:
            return spaces.Discrete(self._sizes[0], start=int(self._low[0]))
        if self._flat:
            return spaces.Discrete(math.prod(self._sizes))
        return JointDiscrete(list(self._sizes), start=self._low)

    def _observe(self) -> tuple[np.ndarray, dict[str, Any]]:
        observation = self._episode.observation.astype(self.observation_space.dtype)
        mask: Any = self._episode.mask.copy()
        if not len(mask):
            return observation, {}
        if not self._joint:
            mask = tuple([mask[part] for part in self._parts])
        elif not self._flat:
            mask = mask.reshape(self._sizes)
        return observation, {"action_mask": mask}

    def action_masks(self) -> np.ndarray:
        """The mask as one row of flags: for a `MultiDiscrete` space, each number's in turn."""
        mask = self._episode.mask == 1
        if self._flat or not (self._joint and len(mask)):
            return mask
        allowed = np.nonzero(mask.reshape(self._sizes))
        pairs = zip(self._sizes, allowed, strict=True)
        return np.concatenate([np.isin(range(size), values) for size, values in pairs])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._episode.key, self._steps = int(self.np_random.integers(2**63)), None
        with kernel_errors():
            kernels.begin(self._episode)
        self._steps = 0
        return self._observe()

    def _read(self, action: Any) -> bool:
        """Copy the action to the kernel, which checks its range. False if it has the wrong form."""
        try:
            if self._flat and len(self._sizes) > 1:
                action = self._low + np.unravel_index(action, self._sizes)
            given = np.asarray(action, np.float64)
        except (TypeError, ValueError):
            return False
        if given.size != len(self._low) or given.ndim > 1:
            return False
        self._episode.action[:] = given
        return True

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._steps is None:
            raise gymnasium.error.ResetNeeded("call reset() first, and after each episode's end")
        if is_taken := self._read(action):
            with kernel_errors():
                is_taken, feasible, cost, ended = kernels.advance(self._episode)
        if not is_taken:
            raise InputError(f"action: {action!r:.60} is not in {self.action_space}")
        steps = self._steps + 1
        self._steps = None if ended else steps
        observation, info = self._observe()
        info["feasible"] = feasible
        return observation, 0.0 - cost, ended, steps >= self.horizon and not ended, info

    def render(self) -> None:
        """There is nothing to see."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Compiled parts hold addresses, so a copy builds its own and takes over the position."""
        episode, kept = (
            self._episode,
            ("spec", "horizon", "_steps", "_np_random", "_np_random_seed"),
        )
        position = ({name: getattr(self, name) for name in kept}, episode.state, episode.key)
        return partial(Environment, **self._options), (self.model,), position

    def __setstate__(self, position: tuple[Any, ...]) -> None:
        attributes, self._episode.state[:], self._episode.key = position
        vars(self).update(attributes)
        if self._steps is not None:
            self._episode.day = self._steps
            kernels.look(self._episode, False)


def make(model: ModelBase, **options: Any) -> Environment:
    """A model as a Gymnasium environment.

    Parameters
    ----------
    model : model
        A built-in model or your own.
    **options
        `horizon`: the steps after which an episode is truncated. `flat`: number vector actions in
        one `Discrete` space. `actions="place"`: an action is a place among the candidates.

    Returns
    -------
    gymnasium.Env

    Examples
    --------
    >>> import fastndp.gym
    >>> env = fastndp.gym.make(fastndp.LostSales(lead_time=2))
    >>> env.reset(seed=1)[0].tolist(), env.step(7)[0].tolist()
    ([0, 0], [0, 7])
    """
    environment = Environment(model, **options)
    environment.spec = EnvSpec(
        "fastndp/Model-v0",
        "fastndp.gym:make",
        kwargs={"model": model, **options},
        additional_wrappers=_WRAPPERS,
    )
    return environment


def _from_keys(name: str, **keys: Any) -> Environment:
    options = {option: keys.pop(option) for option in _Options.model_fields if option in keys}
    return Environment(model_class(name)(**keys), **options)


def _yield_to_time_limit(env: Any) -> Any:
    """`gymnasium.make` keeps `max_episode_steps` from an environment, but shows it to a wrapper."""
    if env.spec.max_episode_steps and not env.unwrapped._given_horizon:
        env.unwrapped.horizon = math.inf
    return env


_WRAPPERS = (WrapperSpec("YieldToTimeLimit", "fastndp.gym:_yield_to_time_limit", {}),)

for _name, _folder in FOLDERS.items():
    gymnasium.register(
        f"fastndp/{_folder.MODEL}-v0",
        "fastndp.gym:_from_keys",
        kwargs={"name": _name},
        additional_wrappers=_WRAPPERS,
    )
