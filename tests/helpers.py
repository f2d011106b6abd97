"""Ways into the loop that several tests share."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np

from fastndp.core.simulation import new_log, new_simulation, run_to
from fastndp.runs.execution import plan
from fastndp.settings.merging import merge
from fastndp.training.linear import LinearLearning
from fastndp.training.pipeline import prepare

ROOT = Path(__file__).parent.parent
STAFFING = ROOT / "examples" / "staffing.py"
COMMAND = [sys.executable, "-m", "fastndp"]
QUICK = {
    "transitions": 3000,
    "baseline": {"search": "pattern", "steps": 500},
    "pilot": {"transitions": 2000},
    "validation": {"every": 1000, "paths": 2, "steps": 100},
    "search": {"generations": 2, "population": 4, "paths": 1, "steps": 100},
    "evaluation": {"paths": 4, "steps": 200},
}


def quick(**settings):
    return merge(QUICK, settings)


def assignments(settings, prefix=""):
    """Settings as --set options."""
    return [
        word
        for name, value in settings.items()
        for word in (
            assignments(value, f"{prefix}{name}.")
            if isinstance(value, dict)
            else ["--set", f"{prefix}{name}={value}"]
        )
    ]


def command(*words, **options):
    return subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, **options)


def staffing():
    return runpy.run_path(str(STAFFING))["model"]


def logged(model, policy, steps, key=0, **parts):
    log = new_log(model, steps)
    run_to(new_simulation(model, policy, key, log=log, **parts), steps)
    return log


def before_learning(target, settings, log_rows=0):
    """A run's learning stage, not yet begun."""
    job = plan(target, settings).training
    prepare(job)
    learning = LinearLearning(job)
    learning.sim.log = new_log(job.model, log_rows)
    return learning


def assert_same_run(first, second):
    assert first.report == second.report
    assert first.weights.tobytes() == second.weights.tobytes()
    for name in ("history", "checks", "convergence"):
        np.testing.assert_equal(getattr(first, name), getattr(second, name))
