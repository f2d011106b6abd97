"""Read and write format 2. The keys, on the left, never change; a record's fields may."""

from typing import Any

from fastndp.methods.memory import Arrays
from fastndp.training.record import Record

_ARRAYS = {
    "baseline/levels": "levels",
    "baseline/check_costs": "baseline_check_costs",
    "pilot/states": "pilot_states",
    "pilot/posts": "pilot_posts",
    "weights/first": "first_weights",
    "weights/last": "last_weights",
    "weights/kept": "kept_weights",
    "weights/searched": "searched_weights",
    "weights/final": "final_weights",
    "search/gram": "search_gram",
    "search/scale": "search_scale",
    "search/costs": "search_costs",
}
_GROUPS = {
    "prior": "prior",
    "learner": "learner",
    "loop": "loop",
    "history": "history",
    "checks": "checks",
    "convergence": "convergence",
    "last_look": "last_look",
    "contenders": "contenders",
    "best": "best",
    "best_learner": "best_learner",
}
_FACTS = {
    "derived": "derived_keys",
    "timescale": "timescale",
    "race": "race",
    "cost_scale": "cost_scale",
    "constant": "constant",
    "recoveries": "recoveries",
    "divergences": "divergences",
    "condition": "condition",
    "searched_kept": "searched_kept",
    "returned": "returned",
    "report": "report",
}


def written(record: Record) -> tuple[Arrays, dict[str, Any]]:
    """The arrays, and the facts that JSON can hold."""
    arrays = {key: getattr(record, field) for key, field in _ARRAYS.items()}
    groups = {name: getattr(record, field) for name, field in _GROUPS.items()}
    groups |= {f"features/{at}": fitted for at, fitted in enumerate(record.features)}
    arrays |= {
        f"{name}/{key}": each for name, group in groups.items() for key, each in group.items()
    }
    facts = {key: getattr(record, field) for key, field in _FACTS.items()}
    return {key: each for key, each in arrays.items() if each is not None}, facts


def read(arrays: Arrays, facts: dict[str, Any], settings: dict[str, Any]) -> Record:
    def group(name: str) -> Arrays:
        inside = (key for key in arrays if key.startswith(f"{name}/"))
        return {key.removeprefix(f"{name}/"): arrays[key] for key in inside}

    fields: dict[str, Any] = {field: arrays.get(key) for key, field in _ARRAYS.items()}
    fields |= {field: group(name) for name, field in _GROUPS.items()}
    fields |= {field: facts[key] for key, field in _FACTS.items()}
    return Record(
        features=[group(f"features/{at}") for at in range(len(settings["features"]))], **fields
    )
