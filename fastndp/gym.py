"""Gymnasium environments that step the models' compiled code. See docs/gymnasium.md."""

import math
from dataclasses import dataclass
from functools import partial, singledispatch
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy, kernel_errors
from fastndp.errors import InputError
from fastndp.models import MODELS, LostSales, Machines, Retailer, Tetris
from fastndp.models.tetris.model import placements
from fastndp.support import limits
from fastndp.support.schema import PositiveCount, Schema, named_errors
from fastndp_kernels.engine import environment as kernels
from fastndp_kernels.engine import interfaces
from fastndp_kernels.engine.streams import Stream
from fastndp_kernels.lowlevel.arrays import constant, zeros
from fastndp_kernels.lowlevel.structs import Closure, Struct

_DEFAULT_HORIZON = 1000  # of a model whose episodes never end


@dataclass(frozen=True)
class _Adapter:
    """How a model takes actions and shows states in their public layouts."""

    act: Any
    allow: Any
    data: Struct
    dynamics: interfaces.Dynamics
    sizes: list[int] | int  # of each number of an action, or of an action that is one number
    highest: Any = None  # bounds a state of whole numbers; None for a state of any reals
    joint: bool = True  # one mask for whole actions, and not one for each number
    observe: Any = None


def _listed(model: ModelBase) -> interfaces.Policy:
    return Policy.from_parts(model, "listed", model.candidates()).kernel()


@singledispatch
def _adapt(model: ModelBase) -> _Adapter:
    size = model.layout.max_candidates
    return _Adapter(
        kernels.act_listed, kernels.allow_listed, _listed(model), model.dynamics(), size
    )


@_adapt.register
def _(model: LostSales) -> _Adapter:
    limit = model.position_limit
    data = kernels.Orders(position_limit=limit)
    return _Adapter(
        kernels.act_orders, kernels.allow_orders, data, model.dynamics(), limit + 1, limit
    )


@_adapt.register
def _(model: Retailer) -> _Adapter:
    sizes = [model.production_capacity + 1] + [model.store_capacity + 1] * model.stores
    if sum(sizes) > limits.ARRAY_CELLS:
        raise InputError(
            f"model: the action mask would have {sum(sizes):,} entries, and the limit is "
            f"{limits.ARRAY_CELLS:,}; lower production_capacity and store_capacity"
        )
    at_warehouse = np.arange(model.state_size) <= model.warehouse_delay
    highest = np.where(at_warehouse, model.warehouse_capacity, model.store_capacity)
    act, allow = kernels.act_retailer, kernels.allow_retailer
    return _Adapter(act, allow, model.params(), model.dynamics(), sizes, highest, joint=False)


@_adapt.register
def _(model: Machines) -> _Adapter:
    sizes = [2] * model.machines
    places = constant(np.arange(2**model.machines).reshape(sizes).T.ravel(), np.int64)
    data = kernels.Line(model=model.params(), listed=_listed(model), places=places)
    highest = np.repeat([model.buffer, 1], model.machines)
    return _Adapter(kernels.act_line, kernels.allow_line, data, model.dynamics(), sizes, highest)


@_adapt.register
def _(model: Tetris) -> _Adapter:
    listed = placements(model.width)[:, None]  # axes: piece, action, placement, (rotation, column)
    asked = np.argwhere(np.ones((4, model.width)))[:, None]
    same_shape = listed[..., 0] == asked[..., 0] % (listed[..., 0].max(axis=2, keepdims=True) + 1)
    distance = np.where(same_shape, np.abs(listed[..., 1] - asked[..., 1]), np.inf)
    data = kernels.Board(
        game=model.params(),
        nearest=constant(distance.argmin(axis=2), np.int64),
        exact=constant((listed == asked).all(axis=3).any(axis=2), np.int64),
    )
    highest = [1] * (model.public_state_size - 1) + [len(listed) - 1]
    dynamics = model.dynamics(ends_early=False)
    act, allow, sizes = kernels.act_board, kernels.allow_board, [4, model.width]
    return _Adapter(act, allow, data, dynamics, sizes, highest, observe=kernels.observe_board)


class JointDiscrete(spaces.MultiDiscrete):
    """A `MultiDiscrete` whose `sample` also takes a mask with an axis for each number."""

    def sample(self, mask: Any = None, *others: Any, **named: Any) -> Any:
        if not isinstance(mask, np.ndarray):
            return super().sample(mask, *others, **named)
        allowed = np.argwhere(mask)
        return self.np_random.choice(allowed) if len(allowed) else self.start.copy()


class _Options(Schema):
    horizon: PositiveCount | None = None
    flat: bool = False
    render_mode: None = None


class Environment(gymnasium.Env[np.ndarray, Any]):
    """A model as a Gymnasium environment. The reward is minus the cost."""

    def __init__(self, model: ModelBase, **options: Any) -> None:
        if not isinstance(model, ModelBase):
            raise InputError(f"expected a model, such as fastndp.Tetris(), not {model!r:.60}")
        with named_errors():
            chosen = _Options(**options)
        model.check()
        self.model, self._options, adapter = model, options, _adapt(model)
        self.horizon = chosen.horizon or (math.inf if model.episodic else _DEFAULT_HORIZON)
        self._sizes, self._joint = tuple(np.ravel(adapter.sizes).tolist()), adapter.joint
        if chosen.flat and not self._joint:
            raise InputError(f"flat: {model.name} has too many actions to number them all")
        self._flat = chosen.flat or isinstance(adapter.sizes, int)
        entries = math.prod(self._sizes) if self._joint else sum(self._sizes)
        ends = np.cumsum(self._sizes).tolist()
        self._parts = [slice(end - size, end) for size, end in zip(self._sizes, ends, strict=True)]

        shape = (model.public_state_size,)
        self.action_space = (
            spaces.Discrete(entries) if self._flat else JointDiscrete(list(self._sizes))
        )
        if adapter.highest is None:
            self.observation_space = spaces.Box(-np.inf, np.inf, shape, np.float64)
        else:
            highest = np.broadcast_to(np.maximum(adapter.highest, 1), shape)
            self.observation_space = spaces.Box(0, highest, shape, np.int64)
        self._episode = kernels.Episode(
            dynamics=adapter.dynamics,
            act=Closure(adapter.act, adapter.data),
            allow=Closure(adapter.allow, adapter.data),
            observe=adapter.observe and Closure(adapter.observe, adapter.data),
            sizes=constant(self._sizes, np.int64),
            action=zeros(len(self._sizes)),
            state=zeros(model.state_size),
            post=zeros(model.layout.post_size),
            observation=zeros(shape),
            mask=zeros(entries, np.int8),
            rng=Stream(),
        )
        self._steps: int | None = None  # None unless an episode is under way

    def _observe(self) -> tuple[np.ndarray, dict[str, Any]]:
        mask: Any = self._episode.mask.copy()
        if not self._joint:
            mask = tuple([mask[part] for part in self._parts])
        elif not self._flat:
            mask = mask.reshape(self._sizes)
        return self._episode.observation.astype(self.observation_space.dtype), {"action_mask": mask}

    def action_masks(self) -> np.ndarray:
        """The mask as one row of flags: for a `MultiDiscrete` space, each number's in turn."""
        mask = self._episode.mask == 1
        if self._flat or not self._joint:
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
                action = np.unravel_index(action, self._sizes)
            given = np.asarray(action, np.float64)
        except (TypeError, ValueError):
            return False
        if given.size != len(self._sizes) or given.ndim > 1:
            return False
        self._episode.action[:] = given
        return True

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._steps is None:
            raise gymnasium.error.ResetNeeded("call reset() first, and after each episode's end")
        status = kernels.REFUSED
        if self._read(action):
            with kernel_errors():
                status, cost, feasible = kernels.advance(self._episode)
        if status == kernels.REFUSED:
            raise InputError(f"action: {action!r:.60} is not in {self.action_space}")
        ended, steps = status == kernels.ENDED, self._steps + 1
        self._steps = None if ended else steps
        observation, info = self._observe()
        info["feasible"] = feasible
        return observation, 0.0 - cost, ended, steps >= self.horizon and not ended, info

    def __reduce__(self) -> tuple[Any, ...]:
        """Compiled parts hold addresses, so a copy builds its own and takes over the position."""
        episode, kept = self._episode, ("spec", "_steps", "_np_random", "_np_random_seed")
        position = ({name: getattr(self, name) for name in kept}, episode.state, episode.key)
        return partial(Environment, **self._options), (self.model,), position

    def __setstate__(self, position: tuple[Any, ...]) -> None:
        attributes, self._episode.state[:], self._episode.key = position
        vars(self).update(attributes)
        if self._steps is not None:
            self._episode.day = self._steps
            kernels.look(self._episode)


def make(model: ModelBase, **options: Any) -> Environment:
    """The options are `horizon`, the steps after which an episode is truncated, and `flat`."""
    environment = Environment(model, **options)
    environment.spec = EnvSpec(
        "fastndp/Model-v0", "fastndp.gym:make", kwargs={"model": model, **options}
    )
    return environment


def _from_keys(name: str, **keys: Any) -> Environment:
    options = {option: keys.pop(option) for option in _Options.model_fields if option in keys}
    return Environment(MODELS[name](**keys), **options)


for _name, _model in MODELS.items():
    gymnasium.register(
        f"fastndp/{_model.__name__}-v0", "fastndp.gym:_from_keys", kwargs={"name": _name}
    )
