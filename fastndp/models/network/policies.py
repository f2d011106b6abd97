"""A rule as a policy, and the baseline's levels as users see them."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastndp.core.policy import Policy
from fastndp.errors import InputError
from fastndp.models.network.chain import Chain
from fastndp.models.network.rules import Design, Forecast
from fastndp_kernels.engine.interfaces import Features
from fastndp_kernels.lowlevel.arrays import Floats, aligned
from fastndp_kernels.lowlevel.structs import Closure
from fastndp_kernels.models.network import dynamics, outlook, policy


def acting(design: Design, weights: Floats) -> dynamics.Acting:
    series = design.chain.series
    found = dynamics.Acting(
        sites=design.chain.one_path(), rule=design.rule(series, series.shape[1], 1, 1)
    )
    found.rule.weights[:] = weights
    return found


def policy_of(model: Any, design: Design, weights: Floats, name: str, levels: Any = None) -> Policy:
    """The parameters of a baseline are its `levels`; those of any other rule, its weights."""
    data = acting(design, weights)
    features = Features(load=Closure(dynamics.load, data) if levels is None else None)
    parameters = aligned(weights if levels is None else levels)
    found = Policy.from_parts(model, name, Closure(dynamics.candidates, data), parameters, features)

    def on_records(other: Any) -> Policy:
        theirs, ours = other.chain.history, design.chain.history
        if not (
            theirs
            and ours
            and (theirs.sites, theirs.calendar.name) == (ours.sites, ours.calendar.name)
        ):
            raise InputError("policy: it was made for other sites, or for sales of another period")
        if theirs is ours:
            return found
        chain = other.chain
        if chain.sites is not design.chain.sites or chain.whole != design.chain.whole:
            chain = replace(design.chain, history=theirs, all_sales=chain.all_sales)
        own_model = model.on_chain(chain)
        return policy_of(own_model, replace(design, chain=chain), weights, name, levels)

    found.on_records = on_records if design.chain.history else None
    return found


def _level_scale(chain: Chain) -> tuple[Floats, Floats]:
    """Under a law: the order-up-to levels at factors of 0, and their rise with those."""
    design = Design(chain, Forecast(), None)
    rule, frame = acting(design, design.plain_weights(0)).rule, chain.one_path().frame
    terms = chain.terms[0, ..., None].copy()
    outlook.recall(rule.outlook, terms, 0, 0, 0, 1)
    policy.request(rule, terms, frame, 0)
    return frame[:-1, policy.LEVEL, 0], frame[:-1, policy.SAFETY, 0]


def levels_of(chain: Chain, forecast: Forecast, factors: Floats) -> Floats:
    """Under a law, echelon order-up-to levels. Else the forecast's two numbers, and the factors."""
    if chain.history:
        return np.array([forecast.smoothing, forecast.season, *factors])
    first, rise = _level_scale(chain)
    return np.rint(first + rise * factors) if chain.whole else first + rise * factors


def from_levels(chain: Chain, levels: Floats) -> tuple[Forecast, Floats]:
    if not chain.history:
        first, rise = _level_scale(chain)
        return Forecast(), (levels - first) / rise
    if not (0 < levels[0] < 1 and 0 <= levels[1] <= 1):
        raise InputError(
            "levels: the first two, the forecast's smoothing and season, are from 0 to 1"
        )
    return Forecast(levels[0], levels[1]), levels[2:]
