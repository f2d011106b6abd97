"""The stages in order. Each is skipped if the record already holds its result."""

from fastndp.core.timescale import working_timescale
from fastndp.methods.baselines import tune_levels
from fastndp.support.machine import one_blas_thread
from fastndp.training.gradient import GradientLearning
from fastndp.training.learning import Learning
from fastndp.training.linear import LinearLearning
from fastndp.training.neural import NeuralLearning
from fastndp.training.race import run_race
from fastndp.training.report import report
from fastndp.training.search import run_search
from fastndp.training.selection import select
from fastndp.training.state import Training


def _learning_kind(training: Training) -> type[Learning]:
    kinds: dict[str, type[Learning]] = {"adam": NeuralLearning, "gradient": GradientLearning}
    return kinds.get(training.settings.learner.kind, LinearLearning)


def learning_of(training: Training) -> Learning:
    return _learning_kind(training)(training)


def tune(training: Training) -> None:
    """The baseline, and what follows from it."""
    record, model, settings = training.record, training.given_model, training.settings
    if record.derived_keys is None:
        record.levels = tune_levels(model, settings.baseline, settings.seed)
        before, after = model.keys(), model.with_control_ranges(record.levels).keys()
        record.derived_keys = {key: after[key] for key in after if key not in before}
    if record.timescale is None:
        paced = training.baseline
        record.timescale = working_timescale(training.model, paced) if paced else 0


@one_blas_thread()
def prepare(training: Training) -> None:
    """The stages before learning."""
    tune(training)
    record = training.record
    if training.settings.race.contenders and record.race is None:
        run_race(training)
    if record.first_weights is None:
        _learning_kind(training).begin(training)
        training.save()


@one_blas_thread()
def complete(training: Training) -> None:
    record = training.record
    if record.report is not None:
        return
    prepare(training)
    if record.kept_weights is None:
        learning_of(training).run()
        training.save()
    if record.final_weights is None:
        if training.settings.search.generations:
            run_search(training)
        select(training)
        training.save()
    record.report = report(training)
    training.save()
