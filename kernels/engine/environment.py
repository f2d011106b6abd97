"""One step of a model under an action that the caller chose: the core of `fastndp.gym`."""

from fastndp_kernels.engine.actions import FEASIBLE, REFUSED, ActionRule, Mask, apply, observe
from fastndp_kernels.engine.interfaces import Dynamics
from fastndp_kernels.engine.loop import START_DAY, total_of
from fastndp_kernels.engine.menu import Menu, take
from fastndp_kernels.engine.streams import Stream, subkey
from fastndp_kernels.lowlevel.arrays import Floats, fill
from fastndp_kernels.lowlevel.compiler import kernel
from fastndp_kernels.lowlevel.structs import Struct, call, present


class Episode(Struct):
    dynamics: Dynamics
    rule: ActionRule
    menu: Menu
    action: Floats
    state: Floats
    observation: Floats
    mask: Mask
    rng: Stream
    key: int = 0
    day: int = 0


@kernel
def look(episode: Episode, ended: bool) -> None:
    """Write the observation and the mask. After the end, nothing is allowed."""
    observe(episode.rule, episode.state, episode.observation)
    fill(episode.mask, 0)
    if present(episode.rule.allow) and not ended:
        call(episode.rule.allow, episode.state, episode.menu, episode.mask)


@kernel
def begin(episode: Episode) -> None:
    episode.day, episode.rng.state = 0, subkey(episode.key, START_DAY)
    episode.rng.path = episode.key
    call(episode.dynamics.start, episode.rng, episode.state)
    look(episode, False)


@kernel
def advance(episode: Episode) -> tuple[bool, bool, float, bool]:
    """Returns whether `episode.action` was taken and was feasible, the cost, and the end."""
    status = apply(episode.rule, episode.state, episode.action, episode.menu)
    if status == REFUSED:
        return False, False, 0.0, False
    take(episode.menu, 0)
    episode.rng.state = subkey(episode.key, episode.day)
    cost, ended = call(episode.dynamics.step, episode.menu.post, episode.rng, episode.state)
    cost = total_of(episode.menu, cost)
    episode.day += 1
    look(episode, ended)
    return True, status == FEASIBLE, cost, ended
