"""What plugs into the loop. Each function also takes its own data, as its first argument."""

from typing import Annotated

from fastndp_kernels.engine.menu import Menu
from fastndp_kernels.engine.streams import Stream
from fastndp_kernels.lowlevel.arrays import Floats
from fastndp_kernels.lowlevel.structs import Closure, Struct, signature

# start(rng, state)
Start = Annotated[Closure, signature(Stream, Floats)]
# candidates(state, menu)
Candidates = Annotated[Closure, signature(Floats, Menu)]
# step(post, rng, state) -> (cost, ended); it writes the next state
Step = Annotated[Closure, signature(Floats, Stream, Floats, returns=tuple[float, bool])]
# perturb(state, post, scale, rng) -> immediate cost; it moves `post` to a nearby feasible control
Perturb = Annotated[Closure, signature(Floats, Floats, float, Stream, returns=float)]
# danger(state): the larger, the nearer an episode's end
Danger = Annotated[Closure, signature(Floats, returns=float)]
# encode(post, out): features or a summary
Encode = Annotated[Closure | None, signature(Floats, Floats)]
# score(menu, weights) -> a margin for its rounding error; it adds each value to menu.scores,
# and may leave out whatever is the same for all candidates
Score = Annotated[Closure | None, signature(Menu, Floats, returns=float)]
# explore(state, menu, time, rng) -> whether it changed the menu's choice
Explore = Annotated[Closure | None, signature(Floats, Menu, int, Stream, returns=bool)]


class Transition(Struct):
    """V(phi) should equal cost + discount * V(phi_next). The discount is 0 at an episode's end."""

    phi: Floats
    phi_next: Floats
    cost: float = 0.0
    discount: float = 0.0
    first: bool = True  # no earlier transition leads here, so traces start afresh


# update(transition)
Update = Annotated[Closure | None, signature(Transition)]
# catch_up(forget): bring the weights up to date with all data, then drop the data if asked
CatchUp = Annotated[Closure | None, signature(bool)]

# load(weights): take them in, for a value that keeps them in a form of its own
Load = Annotated[Closure | None, signature(Floats)]

FEATURE_PADDING = 16  # feature and weight vectors are padded with zeros to a multiple of this


class Features(Struct):
    encode: Encode = None
    score: Score = None
    load: Load = None
    constant: int = 0  # 1 if a constant feature comes before those of `encode`


class Policy(Struct):
    """Takes the candidate of least cost_weight * cost + value."""

    candidates: Candidates
    features: Features
    weights: Floats  # or a baseline's levels: whatever a search may vary
    menu: Menu
    phi: Floats  # scratch
    cost_weight: float = 1.0


class Dynamics(Struct):
    start: Start
    step: Step
    tally: Floats  # running totals that the step keeps, such as the parts of the cost
