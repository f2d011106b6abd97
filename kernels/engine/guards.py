"""Stand between the loop and users' functions, and stop at the first impossible result."""

from typing import Annotated

from fastndp_kernels.engine.interfaces import Encode, Start, Step
from fastndp_kernels.engine.menu import Menu, ModelError
from fastndp_kernels.engine.streams import Stream
from fastndp_kernels.lowlevel.arrays import Floats, all_finite
from fastndp_kernels.lowlevel.compiler import kernel
from fastndp_kernels.lowlevel.structs import Closure, Struct, call, signature

# score(menu, weights)
OwnScore = Annotated[Closure, signature(Menu, Floats)]
# decide(state, weights, menu)
OwnDecide = Annotated[Closure, signature(Floats, Floats, Menu)]


class Starting(Struct):
    start: Start


class Stepping(Struct):
    step: Step
    episodic: bool


class Summarising(Struct):
    summary: Encode


class Scoring(Struct):
    score: OwnScore
    size: int


class Deciding(Struct):
    decide: OwnDecide
    weights: Floats
    first: int  # of the summary's weights
    size: int


@kernel
def start(guard: Starting, rng: Stream, state: Floats) -> None:
    call(guard.start, rng, state)
    if not all_finite(state):
        raise ModelError("start() gave a state that holds NaN or infinity")


@kernel
def step(guard: Stepping, post: Floats, rng: Stream, state: Floats) -> tuple[float, bool]:
    if not all_finite(post):
        raise ModelError("candidates() or perturb() gave a state that holds NaN or infinity")
    cost, ended = call(guard.step, post, rng, state)
    if ended and not guard.episodic:
        raise ModelError("step() ended an episode: build the model with episodic=True")
    if not (ended or all_finite(state)):
        raise ModelError("step() gave a state that holds NaN or infinity")
    return cost, ended


@kernel
def summarise(guard: Summarising, post: Floats, out: Floats) -> None:
    call(guard.summary, post, out)
    if not all_finite(out):
        raise ModelError("a summary gave NaN or infinity")


@kernel
def score(guard: Scoring, menu: Menu, weights: Floats) -> float:
    call(guard.score, menu, weights[: guard.size])
    return 0.0


@kernel
def decide(guard: Deciding, state: Floats, menu: Menu) -> None:
    call(guard.decide, state, guard.weights[guard.first : guard.first + guard.size], menu)
    if menu.count != 1:
        raise ModelError("decide() must list exactly one candidate")
