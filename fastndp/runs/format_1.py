"""Read format 1, which release 0.1 wrote. Its keys are spelt out here, and never change."""

import copy
from typing import Any

import numpy as np

from fastndp.methods.memory import Arrays
from fastndp.training.record import Record

_PANEL = 16  # rows, in which `lspe` kept its matrices
_SUMS = "a gram b trace traces differences phis held count inherited unsolved"
_LEARNERS = {
    "lspe": "a b inverse traces differences gains count",
    "td": "trace count",
    "block-lspe": _SUMS,
    "lstd": _SUMS,
    "returns": f"{_SUMS} window_phis window_costs window_held",
}
_LOOP = "state path path_key day time total_cost ended listed listed_rows phi cost first pending"


def upgraded(description: dict[str, Any]) -> dict[str, Any]:
    """The same run in today's terms. A checkpoint's copy has only `model` and `settings`."""
    description = copy.deepcopy(description)
    settings, validation = description["settings"], description["settings"]["validation"]
    is_full = (
        validation["keep_best"] or validation["fall_back"] or settings["search"]["generations"]
    )
    settings["recipe"] = "full" if is_full else "plain"
    if settings["control"]["kind"] == "fixed":
        settings["recipe"] = "evaluation"
    if settings["rollout"]["horizon"] and settings["rollout"]["base"] == "baseline":
        settings["recipe"] = "rollout"
    for features in settings["features"]:
        if features["kind"] == "marginal":
            features["unit_moves"] = False  # so that it decides as it did
    if description.get("code"):
        description["code"]["scheme"] = 1
    return description


def read(arrays: Arrays, facts: dict[str, Any], settings: dict[str, Any]) -> Record:
    def group(name: str, keys: str) -> Arrays:
        is_there = any(key.startswith(f"{name}/") for key in arrays)
        return {key: arrays[f"{name}/{key}"] for key in keys.split()} if is_there else {}

    def learner(name: str) -> Arrays:
        kind = settings["learner"]["kind"]
        saved = group(name, f"{_LEARNERS[kind]} weights acting_weights")
        for key in ("a", "inverse") if saved and kind == "lspe" else ():
            saved[key] = np.hstack(list(saved[key])).reshape(_PANEL * len(saved[key]), -1)
        return saved

    def fitted(at: int) -> Arrays:
        keys = "mean std centres width action_range low high warehouse store".split()  # noqa: SIM905
        return {key: arrays[name] for key in keys if (name := f"features/{at}/{key}") in arrays}

    return Record(
        levels=arrays["baseline/levels"],
        derived_keys=facts["derived"],
        features=[fitted(at) for at in range(len(settings["features"]))],
        pilot_states=arrays["pilot/states"],
        pilot_posts=arrays["pilot/posts"],
        prior=group("prior", "a b gram count"),
        cost_scale=facts["cost_scale"],
        constant=facts["constant"],
        first_weights=arrays["weights/first"],
        learner=learner("learner"),
        loop=group("loop", _LOOP),
        history=group("history", "transitions weights total_cost episodes"),
        checks=group("checks", "transitions cost cost_se condition"),
        baseline_check_costs=arrays.get("baseline/check_costs"),
        best=group("best", "weights"),  # its costs are found again, as checks now find them
        best_learner=learner("best_learner"),
        recoveries=facts.get("recoveries", 0),
        divergences=facts.get("divergences", 0),
        condition=facts.get("condition"),
        last_weights=arrays.get("weights/last"),
        kept_weights=arrays.get("weights/kept"),
        search_gram=arrays.get("search/gram"),
        search_scale=arrays.get("search/scale"),
        search_costs=arrays.get("search/costs"),
        searched_weights=arrays.get("weights/searched"),
        final_weights=arrays.get("weights/final"),
        searched_kept=facts.get("searched_kept", False),
        returned=facts.get("returned"),
        report=facts.get("report"),
    )
