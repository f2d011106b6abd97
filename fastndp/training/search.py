"""Direct search on the policy's weights, by CMA-ES on common random numbers."""

import math
from dataclasses import replace

import numpy as np

from fastndp.core.splitting import Splitter
from fastndp.core.timescale import window_of, working_timescale
from fastndp.methods.learners import whole_gram
from fastndp.support.progress import bar
from fastndp.training.state import Training
from fastndp_kernels.lowlevel.arrays import Floats

_FULL_COVARIANCE_UP_TO = 150  # weights
_PROBES = 8
_MOST_RESCALINGS = 12


class _Search:
    def __init__(self, training: Training) -> None:
        self.training, self.settings, record, size = (
            training,
            training.settings.search,
            training.record,
            training.value.size,
        )
        gram = (
            record.prior.get("gram", np.zeros((1, 1)))
            if record.search_gram is None
            else record.search_gram
        )
        self.directions = training.value.directions(whole_gram(gram[:size, :size]))
        self.centre = record.kept_weights
        self.origin, self.length = np.zeros(0), 0.0  # of the centre along the directions, if held
        if self.settings.keep_length and len(self.directions) > 1:
            self.origin = np.linalg.lstsq(self.directions.T, self.centre, rcond=None)[0]
            self.length = float(np.linalg.norm(self.origin))
        policy = training.greedy(self.centre)
        self.sampler = training.sampler(policy)
        self.splitter = Splitter(training.model, policy) if self.settings.splitting else None
        self.timescale = max(record.timescale or 0, working_timescale(training.model, policy))

    def costs(self, points: np.ndarray, scale: float, generation: int) -> Floats:
        """Each generation has new random numbers, so that none can be overfitted."""
        training, settings = self.training, self.settings
        first = 0.1 if self.splitter else 0.25  # splitting tells poor policies apart in few steps
        growth = first + (1 - first) * max(generation, 0) / max(settings.generations - 1, 1)
        steps, paths = max(round(settings.steps * growth), 1), settings.paths
        window = window_of(training.model, steps, self.timescale, 8 * growth)
        if not training.model.episodic:  # one long path wastes less on warming up than several
            window = replace(window, steps=max(window.steps, min(paths * steps, window.warmup)))
            paths = math.ceil(paths * steps / window.steps)
        elif generation < 0:  # or noise would pass for spread
            paths = max(paths, training.settings.validation.paths)
        weights = self.centre + scale * (points @ self.directions)
        key = training.key("search", generation + 1)
        if self.splitter:
            return self.splitter.means(key, paths * steps, weights, weights.mean(axis=0))
        return self.sampler.scores(key, paths, window, weights)

    def at_length(self, points: np.ndarray, scale: float) -> np.ndarray:
        """The points, moved to where the weights are as long as the centre's.

        If their length hardly matters, longer weights make the same noise look smaller. A free
        search is rewarded for that, and can lengthen them without end.
        """
        if not self.length:
            return points
        ends = self.origin / scale + points
        lengths = np.linalg.norm(ends, axis=1, keepdims=True)
        return (ends * self.length / lengths - self.origin) / scale

    def is_affordable(self) -> bool:
        training, settings = self.training, self.settings
        if settings.work is None:
            return True
        window = window_of(training.model, settings.steps, self.timescale)
        steps = self.sampler(training.key("search"), _PROBES, window).lengths.mean()
        paths = settings.generations * settings.population * settings.paths
        return paths * steps * training.value.step_work(self.sampler.policy) <= 1e9 * settings.work

    def first_scale(self) -> float:
        """Double or halve the spread until it costs about as much as the settings ask."""
        if self.length:  # then it is an angle
            return self.settings.spread * self.length / math.sqrt(len(self.directions))
        rng = np.random.default_rng(self.training.key("probes"))
        probes = rng.standard_normal((_PROBES + 1, len(self.directions)))
        probes[0] = 0
        scale, factor = self.training.record.cost_scale / 256, 0.0
        for _ in range(_MOST_RESCALINGS):
            costs = self.costs(probes, scale, -1)
            narrow = np.median(np.abs(costs[1:] - costs[0])) <= self.settings.spread * abs(costs[0])
            if factor == (0.5 if narrow else 2.0):
                break
            factor = 2.0 if narrow else 0.5
            scale *= factor
        return scale

    def run(self) -> Floats:
        from cmaes import CMA, SepCMA  # slow to import, and only needed here

        training, record, settings = self.training, self.training.record, self.settings
        if record.search_scale is None:
            record.search_scale, record.search_costs = np.array(self.first_scale()), np.zeros(0)
        scale, history = float(record.search_scale), list(record.search_costs)
        size = len(self.directions)
        optimiser = (CMA if size <= _FULL_COVARIANCE_UP_TO else SepCMA)(
            np.zeros(max(size, 2)),
            1.0,
            seed=training.key("cma") % 2**32,
            population_size=settings.population,
        )
        leaders = []
        with bar("searching", settings.generations, "generations", len(history)) as progress:
            for generation in range(settings.generations):
                asked = np.array([optimiser.ask() for _ in range(settings.population)])
                points = self.at_length(asked, scale)
                # A resumed search replays the costs that it has, which restores the optimiser.
                if generation == len(history):
                    history.append(self.costs(points[:, :size], scale, generation))
                    progress.update()
                    if training.due():
                        record.search_costs = np.array(history)
                        training.save()
                optimiser.tell(list(zip(points, history[generation], strict=True)))
                order = np.argsort(history[generation], kind="stable")
                leaders.append(points[order[: settings.population // 3], :size].mean(axis=0))
        record.search_costs = np.array(history)
        # The late generations jitter about the optimum; their average is nearer to it.
        point = np.mean(leaders[-max(settings.generations // 4, 1) :], axis=0)
        return self.centre + scale * (point @ self.directions)


def run_search(training: Training) -> None:
    search = _Search(training)
    if len(search.directions) and search.is_affordable():
        training.record.searched_weights = search.run()
