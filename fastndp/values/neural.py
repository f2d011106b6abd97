"""A value that is a small neural network."""

from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from fastndp.core.failures import kernel_errors
from fastndp.core.model import ModelBase
from fastndp.core.policy import Copies, Policy
from fastndp.core.simulation import new_simulation, run_to, stream_key
from fastndp.errors import InputError
from fastndp.support.schema import Positive, PositiveCount, Schema, key
from fastndp.values.base import ValueFunction, whitened
from fastndp.values.features.base import Fitted, encode_rows, standardisation
from fastndp_kernels.engine.cache import new_cache
from fastndp_kernels.engine.interfaces import Features
from fastndp_kernels.engine.loop import Log
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, aligned, constant, round_up, zeros
from fastndp_kernels.lowlevel.structs import Closure, run_closure
from fastndp_kernels.values import network, neural, points, residuals
from fastndp_kernels.values.dense import ROWS

_MOST_OUTCOMES = 20_000  # of all a decision's candidates, beyond which sampling is the better use
_SAMPLED = 20  # decisions, to count those
_TIMED_STEPS = 20_000


def _outcomes_a_decision(model: ModelBase, log: Log) -> float:
    if not (outcomes := model.outcomes()):
        return np.inf
    layout, menu, candidates, counts = model.layout, model.layout.menu(), model.candidates(), []
    listed = layout.outcomes(model.state_size, outcomes[1])
    for row in np.linspace(0, log.count - 1, _SAMPLED, dtype=int):
        listed.count = menu.count = menu.rows = 0
        with kernel_errors():
            run_closure(outcomes[0], log.posts[row], listed)
            run_closure(candidates, log.states[row], menu)
        counts.append(listed.count * menu.count)
    return float(np.mean(counts))


class Neural(Schema):
    """Features that are learnt: the hidden units of a network."""

    kind: Literal["neural"] = "neural"
    on: str | None = key(None, "one of the model's summaries; default: the state itself")
    width: Annotated[PositiveCount, Field(le=512, multiple_of=network.WIDTH_STEP)] = key(
        32, "units in a layer: a multiple of 32"
    )
    depth: Annotated[PositiveCount, Field(le=6)] = key(2, "layers")
    smoothness: Annotated[Positive, Field(ge=1e-6, le=100)] = key(
        0.5, "a unit gives (z + √(z² + this)) / 2"
    )
    ahead: bool | None = key(
        None, "value the states that the outcomes lead to; default: if they are listed, and few"
    )

    def chooses_controls(self, model: ModelBase) -> bool:
        return True

    def check(self, model: ModelBase) -> None:
        if self.on:
            model.summary(self.on)
        if self.ahead and (self.on or not model.outcomes()):
            raise InputError("features.ahead: needs a model that lists its outcomes, and no `on`")

    def summary_name(self, model: ModelBase) -> str | None:
        return self.on or model.default_summary

    def fit(self, model: ModelBase, log: Log, cost_scale: float) -> Fitted:
        """These units only keep single precision in its range: learning finds its own."""
        name, ahead = self.summary_name(model), self.ahead
        if ahead is None:
            ahead = not name and _outcomes_a_decision(model, log) <= _MOST_OUTCOMES
        met = log.states if ahead else log.posts
        if name and not ahead:
            met = encode_rows(model.summary(name).encode, met, model.summary(name).size)
        found = {"origin": met[0], "std": standardisation(met)["std"], "unit": cost_scale}
        return {name: np.array(each) for name, each in {**found, "ahead": ahead}.items()}


class NeuralValue(ValueFunction):
    """The first weight is an offset, and the rest are the network's."""

    constant, step = True, None

    def __init__(self, model: ModelBase, settings: Neural, fitted: Fitted, discount: float) -> None:
        self.model, self.settings, self.fitted, self.discount = model, settings, fitted, discount
        self.inputs, self.ahead = len(fitted["origin"]) + 1, bool(fitted["ahead"])
        self.size = 1 + network.weight_count(self.inputs, settings.width, settings.depth)
        self.row_work = 25 + self.size / 30  # roughly the nanoseconds of a forward pass
        self._valuers = Copies(self.valuer())

    def new_network(self, batch: int) -> network.Network:
        sizes = self.settings
        return network.new_network(self.inputs, sizes.width, sizes.depth, sizes.smoothness, batch)

    def _points(self, room: int) -> points.Points:
        model, fitted = self.model, self.fitted
        name = None if self.ahead else self.settings.summary_name(model)
        summary = model.summary(name) if name else None
        size = model.state_size if self.ahead else model.layout.post_size
        if (summary.size if summary else size) != self.inputs - 1:
            raise InputError("model: its states or summaries have changed size since training")
        width = round_up(self.inputs, ROWS)
        return points.Points(
            network=self.new_network(points.BATCH),
            summary=summary.encode if summary else None,
            summarised=zeros(self.inputs - 1),
            origin=constant(fitted["origin"]),
            stretch=constant(1 / fitted["std"]),
            numbers=new_cache(size, 1, 4 * room),
            inputs=zeros((room, width), np.float32),
            outputs=zeros(room, np.float32),
            versions=zeros(room, np.int32),
            asked=zeros(points.BATCH, np.int64),
            batch=zeros((points.BATCH, width), np.float32),
            results=zeros(points.BATCH, np.float32),
        )

    def valuer(self, room: int = 2**13) -> neural.Valuer:
        """It keeps about so many points."""
        model, layout, menu = self.model, self.model.layout, self.model.layout.menu()
        ahead, most = (self.ahead and model.outcomes()) or (None, 1)
        room = min(room, 2**23 // self.inputs) + most
        posts = 2 * room if ahead else 1
        decision = neural.POST - 1 + layout.post_size + menu.vectors.shape[1] + layout.parts
        return neural.Valuer(
            candidates=model.candidates(),
            menu=menu,
            ahead=ahead,
            listed=layout.outcomes(model.state_size, most),
            discount=self.discount,
            unit=float(self.fitted["unit"]),
            points=self._points(room),
            posts=neural.Posts(
                numbers=new_cache(layout.post_size, 1, 4 * posts),
                costs=zeros(posts),
                values=zeros(posts),
                versions=zeros(posts, np.int32),
                firsts=zeros(posts + 1, np.int32),
                nexts=zeros(16 * posts, np.int32),
                chances=zeros(16 * posts),
            ),
            decisions=new_cache(model.state_size, decision, 2**19),
            numbers=zeros(layout.max_candidates, np.int64),
            values=zeros(layout.max_candidates),
        )

    def __call__(self, weights: Floats, posts: Floats2) -> Floats:
        valuer, values = self._valuers.take(), np.zeros(len(posts))
        with kernel_errors():
            neural.load(valuer, weights.copy())
            neural.value_posts(valuer, posts.copy(), values)
        self._valuers.give_back(valuer)
        return values

    def _loaded(self, weights: Floats) -> neural.Valuer:
        valuer = self.valuer()
        neural.load(valuer, weights.copy())
        return valuer

    def policy(self, weights: ArrayLike, name: str = "learned", cost_weight: float = 1.0) -> Policy:
        own = aligned(weights)
        valuer = self._loaded(own)
        features = Features(load=Closure(neural.load, valuer))
        return Policy.from_parts(
            self.model, name, Closure(neural.candidates, valuer), own, features
        )

    def directions(self, gram: Floats2) -> Floats2:
        """Those of the last layer, whose features B is of."""
        head = whitened(gram, np.arange(len(gram)) > 0) / float(self.fitted["unit"])
        return np.pad(head, ((0, 0), (0, self.size - len(gram))))

    def judging_step(self, weights: Floats) -> Closure | None:
        if self.model.episodic or not self.ahead or self.discount < 1:
            return None
        data = residuals.Residuals(step=self.model.dynamics().step, valuer=self._loaded(weights))
        return Closure(residuals.step, data)

    def work_of(self, valuer: neural.Valuer) -> float:
        """Roughly the nanoseconds that it has spent, from counts that no clock affects."""
        return (
            valuer.points.evaluated * self.row_work
            + valuer.terms * 4
            + valuer.outcomes * (16 + 2 * self.model.state_size)
            + valuer.scored * (25 + 4 * len(valuer.menu.post))
            + valuer.menus * 80
        )

    def step_work(self, policy: Policy) -> float:
        """Over the later half of a run, once the commonest decisions are known."""
        sim = new_simulation(self.model, policy, stream_key(0, "work"))
        valuer: Any = sim.policy.candidates.data
        run_to(sim, _TIMED_STEPS)
        before = self.work_of(valuer)
        run_to(sim, 2 * _TIMED_STEPS)
        return 80 + (self.work_of(valuer) - before) / _TIMED_STEPS
