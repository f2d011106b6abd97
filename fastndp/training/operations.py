"""The floating-point operations that each stage needs for one transition, where that is known."""

from fastndp.core.operations import Operations
from fastndp.training.state import Training
from fastndp.values.features.table import Table
from fastndp.values.linear import LinearValue


def count_operations(
    training: Training, rows: float, candidates: float
) -> dict[str, Operations | None]:
    model, settings, value = training.model, training.settings, training.value
    assert isinstance(value, LinearValue)
    own = {stage: Operations(count) for stage, count in model.operations(rows, candidates).items()}
    maps = [each.operations(model, rows, candidates) for each in settings.features]
    skips = settings.learner.skips_zeros and any(isinstance(f, Table) for f in settings.features)
    return {
        "candidates": None if value.term.candidates else own.get("candidates"),
        "scoring": sum(filter(None, maps), Operations(0.0)) if all(maps) else None,
        "update": None if skips else Operations(settings.learner.operations(value.size)),
        "noise": None if value.step else own.get("noise"),
    }
