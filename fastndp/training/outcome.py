"""Choose the policy to return, and measure it on random numbers that nothing else has used."""

from typing import Any

import numpy as np

from fastndp.core.evaluation import Budget, Comparison, Estimate, Evaluation, measure
from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy
from fastndp.core.simulation import Sampler, stream_key
from fastndp.training.record import Record, Training

_SELECTION_PATHS = 4  # times those of a check
SETTLED_DRIFT = 0.01


def select(job: Training) -> None:
    settings, record = job.settings, job.record
    weights, validation = record.group("weights"), settings.validation
    names = [name for name in ("kept", "searched") if name in weights]
    chosen, returned = names[-1], "learned"
    falls_back = validation.fall_back and job.baseline is not None
    if falls_back or (validation.keep_best and len(names) > 1):
        step = job.value.term.step
        sizes = (stream_key(settings.seed, "selection"), _SELECTION_PATHS * validation.paths)
        sampler = Sampler(job.model, job.greedy(weights["kept"]), step)
        costs = sampler(*sizes, validation.steps, np.array([weights[n] for n in names])).costs
        best = int(np.argmin(costs.mean(axis=1))) if validation.keep_best else -1
        chosen = names[best]
        if falls_back and job.baseline:
            baseline = Sampler(job.model, job.baseline, step)(*sizes, validation.steps).costs[0]
            gain = Estimate(baseline - costs[best])
            returned = "learned" if gain.mean > 2 * gain.se else "baseline"
    record.put("weights", {"final": weights[chosen]})
    record.facts.update(returned=returned, searched_kept=chosen == "searched")


def final_policy(job: Training) -> Policy:
    rollout, baseline = job.settings.rollout, job.baseline
    on_baseline = bool(rollout.horizon) and rollout.base == "baseline"
    if baseline and (on_baseline or job.record.facts["returned"] == "baseline"):
        policy = baseline
    else:
        policy = job.greedy(job.record.arrays["weights/final"])
    return rollout.build(job.model, policy, job.settings.seed) if rollout.horizon else policy


def _figures(model: ModelBase, prefix: str, result: Evaluation | None) -> dict[str, Any]:
    """Costs always; for a model of rewards, also those under their own name."""
    figures = {
        "cost": result and float(result.costs.mean()),
        "cost_se": result and result.se,
        "parts": result and result.parts,
    }
    if name := model.reward_name:
        figures.update({name: result and result.mean, f"{name}_se": result and result.se})
    if model.episodic:
        figures["unfinished"] = result and result.unfinished
    return {prefix + name: value for name, value in figures.items()}


def assess(job: Training, policy: Policy, seed: int, budget: Budget) -> dict[str, Any]:
    """The policy beside the baseline, on paired random numbers."""
    model, key = job.model, stream_key(seed, "evaluation")
    result = measure(model, policy, key, budget)
    baseline = result if policy is job.baseline else None
    if job.baseline and not baseline:
        baseline = measure(model, job.baseline, key, budget)
    saving = baseline and Comparison(result, baseline).saving
    return {
        "model": model.name,
        "policy": policy.name,
        **_figures(model, "", result),
        **_figures(model, "baseline_", baseline),
        "baseline_levels": baseline and job.levels.tolist(),
        "saving": saving and saving.mean,
        "saving_se": saving and saving.se,
        "evaluation": {"seed": seed, "paths": budget.paths, "steps": budget.steps},
    }


def drift(record: Record) -> dict[str, Any]:
    """How far the weights moved over the last tenth of learning, relative to their length."""
    times, weights = record.arrays["history/transitions"], record.arrays["history/weights"]
    last, end = record.arrays["weights/last"], int(record.arrays["loop/time"])
    late = weights[max(np.searchsorted(times, 0.9 * end, side="right") - 1, 0) :]

    def relative(first: int) -> float:
        moved = np.linalg.norm(late[:, first:] - last[first:], axis=1).max()
        return float(moved / (np.linalg.norm(last[first:]) or 1.0))

    # The constant's weight dwarfs the rest, and would hide their movement.
    others = relative(int(record.facts["constant"]))
    settled = end > 0 and max(relative(0), others) < SETTLED_DRIFT
    return {"drift": relative(0), "drift_without_constant": others, "settled": settled}


def report(job: Training) -> dict[str, Any]:
    settings, record, model = job.settings, job.record, job.model
    result = assess(job, final_policy(job), settings.seed, settings.evaluation)
    if "weights/searched" in record.arrays:
        key = stream_key(settings.seed, "evaluation")
        shown = "searched" if record.facts["searched_kept"] else "kept"
        for prefix, name in (("before_search_", "kept"), ("after_search_", "searched")):
            if name == shown and result["policy"] == "learned":
                figures = {prefix + each: result[each] for each in _figures(model, "", None)}
            else:
                policy = job.greedy(record.arrays[f"weights/{name}"])
                figures = _figures(model, prefix, measure(model, policy, key, settings.evaluation))
            result.update({key: value for key, value in figures.items() if "parts" not in key})
    time = int(record.arrays["loop/time"])
    return {
        **result,
        "returned": record.facts["returned"],
        "seed": settings.seed,
        "transitions": time,
        "features": job.value.size,
        "candidates_per_step": int(record.arrays["loop/listed"]) / max(time, 1),
        "recoveries": record.facts.get("recoveries", 0),
        "condition": record.facts["condition"],
        **drift(record),
    }
