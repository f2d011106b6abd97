"""Actors play a network's weights, and make the samples that it is next fitted to."""

import numpy as np

from fastndp.core.failures import kernel_errors
from fastndp.methods.adam import Adam, Arrays
from fastndp.values.neural import NeuralValue
from fastndp_kernels.engine.streams import Stream
from fastndp_kernels.learners import siblings
from fastndp_kernels.lowlevel.arrays import Floats, round_up, zeros
from fastndp_kernels.values import neural
from fastndp_kernels.values.dense import ROWS

_KEPT_POINTS = 2**18  # listing outcomes is dear, so actors that look ahead keep many
_STRAYING = 0.5
_LIFE = 0.2  # of the longest path, as a share of the rounds so far


def new_actor(value: NeuralValue, settings: Adam, most_rows: int) -> siblings.Actor:
    model, count = value.model, settings.siblings
    room = most_rows + count * settings.days
    return siblings.Actor(
        valuer=value.valuer(_KEPT_POINTS) if value.ahead else value.valuer(),
        dynamics=model.dynamics() if value.ahead else model.training_dynamics(),
        centred=settings.discount == 1 and not model.episodic,
        paths=zeros((settings.paths, model.state_size)),
        siblings=siblings.Siblings(
            states=zeros((count, model.state_size)),
            posts=zeros((count, model.layout.post_size)),
            values=zeros(count),
            tails=zeros(count, np.int64),
        ),
        samples=siblings.Samples(
            inputs=zeros((room, round_up(value.inputs, ROWS)), np.float32),
            values=zeros(room),
            differences=zeros(room),
            nexts=zeros(room, np.int64),
            firsts=zeros(room + 1, np.int64),
        ),
        days=settings.days,
        decay=settings.discount * settings.trace_decay,
        straying=_STRAYING,
        choices=Stream(),
        rng=Stream(),
    )


def play(actor: siblings.Actor, weights: Floats, key: int, rows: int, rounds: int) -> None:
    """Paths grow longer with the rounds, so an early policy cannot take them far astray."""
    valuer = actor.valuer
    neural.load(valuer, weights)
    valuer.points.version = valuer.decisions.stamp = 2 * rounds + 3  # the same in a resumed run
    with kernel_errors():
        siblings.play(actor, key, rows, 1 / (1 + _LIFE * rounds))


def gathered(actors: list[siblings.Actor]) -> Arrays:
    """Their last samples, in the network's unit of cost."""
    made, unit = [actor.samples for actor in actors], actors[0].valuer.unit
    inputs, values, differences = (
        np.concatenate([getattr(each, name)[: each.rows] for each in made])
        for name in ("inputs", "values", "differences")
    )
    sizes = np.concatenate([[0], *(np.diff(each.firsts[: each.sets + 1]) for each in made)])
    targets = (values + differences) / unit
    return {"inputs": inputs, "values": values, "targets": targets, "firsts": np.cumsum(sizes)}
