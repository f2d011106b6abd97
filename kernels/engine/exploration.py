"""Exploration rules. Each may replace the greedy choice on the menu."""

import math

from fastndp_kernels.engine.interfaces import Candidates, Perturb
from fastndp_kernels.engine.loop import list_on
from fastndp_kernels.engine.menu import Menu, take
from fastndp_kernels.engine.schedule import Schedule, value_at
from fastndp_kernels.engine.streams import Stream, integers, jitter, uniform
from fastndp_kernels.lowlevel.arrays import Floats
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.structs import Struct, call


class MenuRule(Struct):
    amount: Schedule
    candidates: Candidates  # the model's


class ModelNoise(Struct):
    amount: Schedule
    perturb: Perturb


@inline
def _widen(rule: MenuRule, state: Floats, menu: Menu) -> None:
    """A baseline lists its own choice alone: list the model's, and mark the nearest action."""
    if menu.count > 1:
        return
    list_on(rule.candidates, state, menu)
    nearest = math.inf
    for index in range(menu.count):
        distance = abs(menu.actions[index] - menu.action)
        if menu.vectors.shape[1]:  # the one that was chosen is gone, but where it leads is not
            distance = 0.0
            for j in range(len(menu.post)):
                distance += abs(menu.posts[index, j] - menu.post[j])
        if distance < nearest:
            menu.chosen, nearest = index, distance


@kernel
def epsilon_greedy(rule: MenuRule, state: Floats, menu: Menu, time: int, rng: Stream) -> bool:
    if uniform(rng) >= value_at(rule.amount, time):
        return False
    _widen(rule, state, menu)
    take(menu, integers(rng, menu.count))
    return True


@kernel
def softmax(rule: MenuRule, state: Floats, menu: Menu, time: int, rng: Stream) -> bool:
    """Odds of exp(-score / temperature), taken relative to the best so that none overflows."""
    temperature, greedy = value_at(rule.amount, time), menu.chosen
    if menu.count == 1 or temperature <= 0:
        return False
    odds, least, total = menu.scores, math.inf, 0.0
    for index in range(menu.count):
        least = min(least, odds[index])
    for index in range(menu.count):
        odds[index] = math.exp((least - odds[index]) / temperature)
        total += odds[index]
    left, index = uniform(rng) * total - odds[0], 0
    while left >= 0 and index < menu.count - 1:
        index += 1
        left -= odds[index]
    take(menu, index)
    return index != greedy


@kernel
def neighbour_noise(rule: MenuRule, state: Floats, menu: Menu, time: int, rng: Stream) -> bool:
    """Move a random number of places along the list of candidates."""
    shift = round(value_at(rule.amount, time) * jitter(rng))
    if shift == 0:
        return False
    _widen(rule, state, menu)
    take(menu, min(max(menu.chosen + shift, 0), menu.count - 1))
    return True


@kernel
def model_noise(rule: ModelNoise, state: Floats, menu: Menu, time: int, rng: Stream) -> bool:
    menu.cost = call(rule.perturb, state, menu.post, value_at(rule.amount, time), rng)
    return True
