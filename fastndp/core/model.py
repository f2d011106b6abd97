"""What the engine asks of a model, built in or the user's."""

import hashlib
import secrets
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from fastndp.core.layout import Shapes
from fastndp.core.pathwise import Pathwise
from fastndp.core.policy import Policy
from fastndp.core.replay import Replay, Split
from fastndp.core.summary import CompiledSummary
from fastndp.core.usercode import UntrackableError, fingerprint
from fastndp.errors import InputError
from fastndp.support.schema import spelled, unknown
from fastndp_kernels.engine.actions import ActionRule
from fastndp_kernels.engine.interfaces import Dynamics
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Ints
from fastndp_kernels.lowlevel.structs import Closure


@dataclass(frozen=True)
class LevelRange:
    """Where to look for a baseline's whole-number levels."""

    start: Ints
    high: Ints  # levels run from 0 to here
    grid: tuple[Ints, ...] = ()  # each level's values in an exhaustive search; default: all


@dataclass(frozen=True)
class Spaces:
    """A model as an agent meets it."""

    rule: ActionRule  # with finite bounds, if it has masks
    state_bounds: tuple[Any, Any] = (-np.inf, np.inf)  # whole numbers, if the states are
    joint: bool = True  # one mask for whole actions, and not one for each number
    dynamics: Dynamics | None = None  # if not the model's usual ones


@dataclass(frozen=True)
class Timeline:
    times: np.ndarray  # dates, or steps
    panels: dict[str, dict[str, np.ndarray]]  # by title, then by line


class ModelBase(Shapes):
    """A stochastic control problem in post-decision form.

    Methods that return a `Closure` or a struct build new scratch space on each call.
    """

    episodic: ClassVar[bool] = False
    lists_controls: ClassVar[bool] = True  # False if there are too many, and it gives `pathwise`
    reward_name: ClassVar[str | None] = None  # if set, users see minus the cost under this name
    default_summary: ClassVar[str | None] = None  # for a model whose own layout suits no features
    if TYPE_CHECKING:
        _own_baseline: Any

    # How it moves

    @property
    def warmup(self) -> int:
        """The fewest steps that an average cost leaves out, to forget the start state."""
        return 0 if self.episodic else 200

    @abstractmethod
    def dynamics(self) -> Dynamics: ...

    def mean_dynamics(self) -> Dynamics:
        """The same moves, with each step charged its expected cost where that is known."""
        return self.dynamics()

    def training_dynamics(self) -> Dynamics:
        """The same moves at the same long-run cost, with the least noise that comes cheaply."""
        return self.mean_dynamics()

    def danger(self) -> Closure | None:
        """A measure of how near a state is to an episode's end, if it has one."""
        return None

    def outcomes(self) -> tuple[Closure, int] | None:
        """The function that lists the noise's outcomes, and the most that it lists."""
        return None

    @property
    def cost_parts(self) -> tuple[str, ...]:
        """Those of `parts` that add up to the cost."""
        return ()

    def parts(self, tally: Floats) -> dict[str, float]:
        """Named parts of the cost, and other measures, from the step's mean tally."""
        return {}

    def details(self, tallies: Floats2) -> dict[str, Any]:
        """More for a report, from each path's mean tally."""
        return {}

    def replay(self, split: Split) -> Replay | None:
        """None, unless its noise is a history that was recorded."""
        return None

    def timeline(self, policy: Policy, over: Sequence[str]) -> Timeline | None:
        """What the policy figure shows, if that is a path through time."""
        return None

    # How it is controlled

    @abstractmethod
    def candidates(self) -> Closure: ...

    @abstractmethod
    def action_rule(self, like: Policy | None = None) -> ActionRule:
        """Takes any feasible action. `like` is the policy that will give them, if it is ours."""

    @abstractmethod
    def spaces(self) -> Spaces: ...

    @abstractmethod
    def accepts(self, policy: Policy) -> bool:
        """Whether the policy's own candidates are feasible here, at the same immediate cost."""

    def remade(self, policy: Policy) -> Policy:
        """A policy that looks at a model's records, made to look at this one's."""
        return policy

    def decide(self, policy: Policy, stock: Any, sales: Any, **keys: Any) -> list[dict[str, Any]]:
        """Today's actions, from a planner's tables."""
        raise InputError(f"decide: a {self.name} run reads no tables; give its policy a state")

    def noises(self, levels: Floats) -> Mapping[str, Callable[[], Closure]]:
        """Ways to perturb a control, given the baseline's levels. The first is the default."""
        return {}

    def with_control_ranges(self, levels: Floats) -> Self:
        """This model, with any control ranges left open set around the baseline's levels."""
        return self

    # Its baseline

    def level_range(self) -> LevelRange | None:
        """None if the baseline has nothing to tune, or there is no baseline."""
        return None

    def tuned_levels(self, seed: int) -> Floats | None:
        """Real levels, if it has a way of its own to find them."""
        return None

    def first_levels(self) -> Floats:
        """The baseline's levels before any tuning."""
        space = self.level_range()
        return np.zeros(0) if space is None else space.start.astype(float)

    def baseline(self, levels: ArrayLike) -> Policy | None:
        """The model's own rule, whatever `with_baseline` was given."""
        return None

    @property
    def own_baseline(self) -> Any:
        return self._own_baseline

    def with_baseline(self, policy: Callable[..., Any]) -> Self:
        """This model with a policy of yours, a function from a state to an action, as baseline."""
        if not (callable(policy) or hasattr(policy, "predict")):
            raise InputError(f"baseline: should be a function of a state, not {policy!r:.60}")
        changed = self.with_keys({})
        changed._own_baseline = policy
        return changed

    # What training may use

    @abstractmethod
    def summaries(self) -> Mapping[str, Callable[[], CompiledSummary]]:
        """Each is compiled when it is asked for."""

    def summary(self, name: str) -> CompiledSummary:
        known = self.summaries()
        if spelled(name, known) not in known:
            raise InputError(f"features.on: {unknown('summary', name, known)}")
        return known[spelled(name, known)]()

    def symmetrised(self, posts: Floats2) -> Floats2:
        """Post-decision states averaged over any interchangeable parts, such as stores."""
        return posts

    def pathwise(self, levels: Floats, seed: int, network: Any) -> Pathwise | None:
        """Policies that correct the baseline at these levels by such a network, if it has any."""
        return None

    def defaults(self) -> dict[str, Any]:
        """Training settings that suit this model."""
        return {}

    def operations(self, rows: float, candidates: float) -> dict[str, float]:
        """Floating-point operations a transition, in its stages `candidates` and `noise`."""
        return {}

    def exact_form(self) -> Any:
        """An `ExactForm`, if it has a better way to be solved than listing from its start."""
        return None

    # What it is

    @abstractmethod
    def keys(self) -> dict[str, Any]:
        """The `[model]` table of this model's settings."""

    @abstractmethod
    def with_keys(self, changes: Mapping[str, Any]) -> Self:
        """This model with other values for some of its parameters."""

    def written_keys(self) -> dict[str, Any]:
        """The same, as a user would write them."""
        return self.keys()

    def data(self) -> dict[str, np.ndarray]:
        """What is too large for its keys, which then only identify it. A run's folder keeps it."""
        return {}

    def changed_keys(self) -> dict[str, Any]:
        """The keys to apply to the user's own object to get this model."""
        return self.keys()

    @abstractmethod
    def user_code(self) -> Any:
        """All that the user gave, but for parameters."""

    def fingerprint(self) -> str | None:
        """Identifies the user's code, a baseline of theirs included; None if there is none."""
        if self.own_baseline is None:
            return self.code()
        return fingerprint([self.code(), _identify(self.own_baseline)])

    @abstractmethod
    def check(self) -> str | None:
        """Raise an error that names any mistake in the user's code.

        Returns a digest of what that code did, which no version of Python changes.
        """


def _identify(policy: Any) -> str:
    """A policy in Python may use anything. What cannot even be pickled never passes as the same."""
    import cloudpickle

    if isinstance(policy, Policy):
        return fingerprint([policy.name, policy.code, policy.model.keys(), policy.parameters])
    try:
        return fingerprint(policy)
    except UntrackableError:
        try:
            return hashlib.sha256(cloudpickle.dumps(policy)).hexdigest()
        except Exception:  # pickling runs the user's code
            return secrets.token_hex()


def require_model(model: Any) -> None:
    """Refuse what is not a model, and any mistake in a model's code."""
    if not isinstance(model, ModelBase):
        hint = "; only train, sweep and profile take a preset's name" * isinstance(model, str)
        raise InputError(
            f"model: should be a model, such as fastndp.LostSales(), not {model!r:.60}{hint}"
        )
    model.check()
