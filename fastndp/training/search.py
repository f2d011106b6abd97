"""Direct search on the policy's weights, by CMA-ES on common random numbers."""

import numpy as np

from fastndp.core.simulation import Sampler, stream_key
from fastndp.methods.learners import whole_gram
from fastndp.support.progress import bar
from fastndp.training.record import Training
from fastndp_kernels.lowlevel.arrays import Floats, Floats2

_FULL_COVARIANCE_UP_TO = 150  # weights
_PROBES = 8
_MOST_RESCALINGS = 12


def _directions(job: Training) -> Floats2:
    """Rows that span the weights that affect decisions, scaled by their block of B⁻¹."""
    arrays, basis = job.record.arrays, job.value
    gram = whole_gram(arrays.get("search/gram", arrays["prior/gram"])[: basis.size, : basis.size])
    gram /= np.trace(gram) / basis.size or 1.0
    free = basis.affects_decisions & (np.diag(gram) > 0)
    inverse = np.linalg.inv(gram + np.diag(1e-6 * np.diag(gram) + 1e-12))
    variances, axes = np.linalg.eigh(inverse[np.ix_(free, free)])
    directions = np.zeros((len(variances), basis.size))
    directions[:, free] = (axes * np.sqrt(np.abs(variances))).T
    return directions


class _Search:
    def __init__(self, job: Training) -> None:
        self.job, self.settings = job, job.settings.search
        self.centre, self.directions = job.record.arrays["weights/kept"], _directions(job)
        self.sampler = Sampler(job.model, job.greedy(self.centre), job.value.term.step)

    def costs(self, points: np.ndarray, scale: float, generation: int) -> Floats:
        """Each generation has new random numbers, so that none can be overfitted."""
        growth = 0.25 + 0.75 * max(generation, 0) / max(self.settings.generations - 1, 1)
        steps = max(round(self.settings.steps * growth), 1)
        key = stream_key(self.job.settings.seed, "search", generation + 1)
        weights = self.centre + scale * (points @ self.directions)
        paths = self.settings.paths
        if generation < 0 and self.job.model.episodic:  # or noise would pass for spread
            paths = max(paths, self.job.settings.validation.paths)
        return self.sampler(key, paths, steps, weights).costs.mean(axis=1)

    def first_scale(self) -> float:
        """Double or halve the spread until it costs about as much as the settings ask."""
        rng = np.random.default_rng(stream_key(self.job.settings.seed, "probes"))
        probes = rng.standard_normal((_PROBES + 1, len(self.directions)))
        probes[0] = 0
        scale, factor = self.job.cost_scale / 256, 0.0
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

        job, record, settings = self.job, self.job.record, self.settings
        if "search/scale" not in record.arrays:
            record.put("search", {"scale": self.first_scale(), "costs": []})
        scale, history = float(record.arrays["search/scale"]), list(record.arrays["search/costs"])
        size = len(self.directions)
        optimiser = (CMA if size <= _FULL_COVARIANCE_UP_TO else SepCMA)(
            np.zeros(max(size, 2)),
            1.0,
            seed=stream_key(job.settings.seed, "cma") % 2**32,
            population_size=settings.population,
        )
        leaders = []
        with bar("searching", settings.generations, "generations", len(history)) as progress:
            for generation in range(settings.generations):
                points = np.array([optimiser.ask() for _ in range(settings.population)])
                # A resumed search replays the costs that it has, which restores the optimiser.
                if generation == len(history):
                    history.append(self.costs(points[:, :size], scale, generation))
                    progress.update()
                    if job.due():
                        record.put("search", {"costs": history})
                        job.save()
                optimiser.tell(list(zip(points, history[generation], strict=True)))
                order = np.argsort(history[generation], kind="stable")
                leaders.append(points[order[: settings.population // 3], :size].mean(axis=0))
        record.put("search", {"costs": history})
        # The late generations jitter about the optimum; their average is nearer to it.
        point = np.mean(leaders[-max(settings.generations // 4, 1) :], axis=0)
        return self.centre + scale * (point @ self.directions)


def run_search(job: Training) -> None:
    search = _Search(job)
    if len(search.directions):
        job.record.put("weights", {"searched": search.run()})
