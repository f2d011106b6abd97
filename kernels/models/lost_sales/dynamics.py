"""A single item with lost sales and a lead time (Zipkin, 2008).

The post-decision state is the state with the order appended.
"""

from fastndp_kernels.engine.menu import Menu, add, vary
from fastndp_kernels.engine.outcomes import Outcomes, add_outcome
from fastndp_kernels.engine.streams import GuideTable, Stream, draw
from fastndp_kernels.lowlevel.arrays import Floats, fill, sum_of
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.intrinsics import keep_rolled
from fastndp_kernels.lowlevel.simd import copy, load_one
from fastndp_kernels.lowlevel.structs import Struct
from fastndp_kernels.models.charges import charge


class LostSales(Struct):
    holding_cost: float
    shortage_cost: float
    position_limit: float  # no optimal policy raises stock and orders above this
    order_limit: float  # nor orders more than this
    demand: GuideTable
    probabilities: Floats
    expected_lost: Floats  # on a day that opens with this stock, up to one that loses nothing
    demand_mean: float
    tally: Floats


class BaseStock(Struct):
    level: Floats


@inline
def move_on(post: Floats, left: float, state: Floats) -> None:
    for due in range(len(state)):
        keep_rolled()
        state[due] = post[due + 1]
    state[0] += left


@kernel
def start(model: LostSales, rng: Stream, state: Floats) -> None:
    fill(state, 0.0)


@kernel
def candidates(model: LostSales, state: Floats, menu: Menu) -> None:
    copy(state, add(menu, 0.0, 0.0))
    for order in range(int(min(model.position_limit - sum_of(state), model.order_limit))):
        vary(menu, order + 1.0, 0.0)


@kernel
def base_stock(policy: BaseStock, state: Floats, menu: Menu) -> None:
    copy(state, add(menu, max(0.0, policy.level[0] - sum_of(state)), 0.0))


@inline
def _charge_mean(model: LostSales, stock: float) -> float:
    lost = load_one(model.expected_lost, int(min(stock, len(model.expected_lost) - 1.0)))
    return charge(model, max(stock - model.demand_mean + lost, 0.0), model.demand_mean, lost)


@inline
def meet_demand(model: LostSales, post: Floats, rng: Stream, state: Floats) -> float:
    demand = float(draw(rng, model.demand, 0))
    move_on(post, max(post[0] - demand, 0.0), state)
    return demand


@kernel
def step(model: LostSales, post: Floats, rng: Stream, state: Floats) -> tuple[float, bool]:
    demand = meet_demand(model, post, rng, state)
    return charge(model, max(post[0] - demand, 0.0), demand, max(demand - post[0], 0.0)), False


@kernel
def mean_step(model: LostSales, post: Floats, rng: Stream, state: Floats) -> tuple[float, bool]:
    meet_demand(model, post, rng, state)
    return _charge_mean(model, post[0]), False


@kernel
def outcomes(model: LostSales, post: Floats, listed: Outcomes) -> None:
    """Demands that empty the shelf are one outcome. Each outcome carries the day's mean cost."""
    stock, rest, cost = int(post[0]), 1.0, _charge_mean(model, post[0])
    for demand in range(min(stock, len(model.probabilities))):
        probability = model.probabilities[demand]
        rest -= probability
        move_on(post, stock - demand, add_outcome(listed, probability, cost, False))
    move_on(post, 0.0, add_outcome(listed, max(rest, 0.0), cost, False))
