"""Measure the returned policy, on random numbers that played no part in finding it."""

from contextlib import suppress
from typing import Any

import numpy as np

from fastndp.core.adoption import adopt
from fastndp.core.evaluation import (
    Comparison,
    Evaluation,
    Request,
    measure,
    never_finishes,
    paired,
)
from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy
from fastndp.core.timescale import timescale_of
from fastndp.errors import NoMeanError
from fastndp.training.record import Record
from fastndp.training.selection import final_policy
from fastndp.training.state import Training

SETTLED_DRIFT = 0.01


def _figures(model: ModelBase, prefix: str, result: Evaluation | None) -> dict[str, Any]:
    """Costs always; for a model of rewards, also those under their own name."""
    figures: dict[str, Any] = {
        "cost": result and float(result.costs.mean()),
        "cost_se": result and result.se,
    }
    if name := model.reward_name:
        figures |= {name: result and result.mean, f"{name}_se": result and result.se}
    if model.episodic or (result and result.bound):
        figures |= {
            "unfinished": result and result.unfinished,
            "cost_bound": result and result.cost_bound,
        }
        figures |= {f"{name}_bound": result and result.bound} if name else {}
    return {prefix + name: value for name, value in figures.items()}


def _beside_baseline(
    training: Training, policy: Policy, request: Request
) -> tuple[Evaluation, Evaluation | None, str | None]:
    """Last, why the baseline has no figure, if it failed."""
    model, baseline = training.model, training.baseline
    result = measure(model, adopt(model, policy), request)
    if baseline is None or baseline is policy:
        return result, result if baseline else None, None
    try:
        both = paired(model, adopt(model, policy), adopt(model, baseline), request, result)
    except NoMeanError as error:
        return result, None, str(error)
    return both.first, both.second, None


def assess(training: Training, policy: Policy, request: Request) -> dict[str, Any]:
    """The policy beside the baseline, on paired random numbers."""
    model = training.model
    result, baseline, failure = _beside_baseline(training, policy, request)
    # Only a policy that gains for as long as it lasts may go on for ever.
    gains = result.cost_bound == "upper" and result.costs.mean() < 0
    is_stuck = result.unfinished == len(result.costs) and not (gains or request.discount)
    if is_stuck and (result.cost_bound == "upper" or timescale_of(model, policy) is None):
        raise never_finishes(policy)
    saving = baseline and Comparison(result, baseline).saving
    tuned: Any = baseline and (
        training.record.levels.tolist() if model.own_baseline is None else []
    )
    sizes = {
        "paths": len(result.costs),
        "steps": result.window.steps,
        "warmup": result.window.warmup,
    }
    return {
        "model": model.name,
        "policy": policy.name,
        **_figures(model, "", result),
        "parts": result.parts,
        **result.details,
        **_figures(model, "baseline_", baseline),
        "baseline_parts": baseline and baseline.parts,
        **{
            f"baseline_{name}": each
            for name, each in (baseline.details if baseline else {}).items()
        },
        "baseline_levels": tuned,
        **({"baseline_failure": failure} if failure else {}),
        "saving": saving and saving.mean,
        "saving_se": saving and saving.se,
        **(
            {"saving_bound": saving and saving.bound}
            if "cost_bound" in _figures(model, "", result)
            else {}
        ),
        "evaluation": {"seed": request.seed, **sizes, "discount": request.discount},
    }


def drift(record: Record) -> dict[str, Any]:
    """How far the weights moved over the last tenth of learning, relative to their length."""
    times, weights = record.history["transitions"], record.history["weights"]
    last, end = record.last_weights, record.transitions
    late = weights[max(np.searchsorted(times, 0.9 * end, side="right") - 1, 0) :]

    def relative(first: int) -> float:
        moved = np.linalg.norm(late[:, first:] - last[first:], axis=1).max()
        return float(moved / (np.linalg.norm(last[first:]) or 1.0))

    # The constant's weight dwarfs the rest, and would hide their movement.
    others = relative(int(record.constant))
    settled = end > 0 and max(relative(0), others) < SETTLED_DRIFT
    return {"drift": relative(0), "drift_without_constant": others, "settled": settled}


def _stages(training: Training) -> str:
    settings, record = training.settings, training.record
    ran = {
        "baseline tuning": len(record.levels) and training.model.own_baseline is None,
        "race": record.race,
        "pilot run": record.pilot_posts is not None,
        "learning": training.transitions,
        "restarts": 0 < settings.control.restart_every <= training.transitions,
        "keeping the best": bool(record.best),
        "search": record.searched_weights is not None,
        "fall-back": settings.validation.fall_back and training.baseline,
        "rollout": settings.rollout.horizon,
    }
    return ", ".join(stage for stage, did in ran.items() if did)


def _around_search(training: Training, result: dict[str, Any], request: Request) -> dict[str, Any]:
    model, record = training.model, training.record
    figures: dict[str, Any] = {}
    if "length" in result:
        request = request.model_copy(update={"splitting": True})
    elif model.episodic:  # these figures are not worth long episodes
        request = request.model_copy(update={"steps": result["evaluation"]["steps"]})
    stages = {"before_search_": record.kept_weights, "after_search_": record.searched_weights}
    for (prefix, weights), is_final in zip(
        stages.items(), (not record.searched_kept, record.searched_kept), strict=True
    ):
        figures |= _figures(model, prefix, None)
        if is_final and result["policy"] == "learned":
            figures |= {prefix + name: result[name] for name in _figures(model, "", None)}
            continue
        with suppress(NoMeanError):
            found = measure(model, training.greedy(weights), request, result["evaluation"]["paths"])
            figures |= _figures(model, prefix, found)
    return figures


def _race(record: Record) -> dict[str, Any]:
    return {"winner": record.race["winner"], "race": record.race["costs"]} if record.race else {}


def report(training: Training) -> dict[str, Any]:
    settings, record = training.settings, training.record
    request = Request(seed=settings.seed, **dict(settings.evaluation))
    result = assess(training, final_policy(training), request)
    decisions = record.loop.get("menus", record.transitions)
    if record.searched_weights is not None:
        result |= _around_search(training, result, request)
    return {
        **result,
        "returned": record.returned,
        "recipe": settings.recipe,
        **_race(record),
        "learner": settings.table()["learner"]["kind"],
        "stages": _stages(training),
        "seed": settings.seed,
        "transitions": record.transitions,
        "features": training.value.size,
        "candidates_per_step": int(record.loop["listed"]) / max(int(decisions), 1),
        "recoveries": record.recoveries,
        "condition": record.condition,
        **drift(record),
    }
