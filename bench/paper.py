"""The paper's loop against C, plain Numba and NumPy."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import fastndp
from bench.baselines import paper_numba, paper_numpy
from bench.timing import Ours, Row, Timed, interleave, paced, prepared, require, row
from fastndp.core.simulation import new_log
from fastndp.models import PRESETS
from fastndp.training.linear import LinearLearning
from fastndp.training.state import Training
from fastndp_kernels.engine import loop
from fastndp_kernels.lowlevel.compiler import VECTOR_BITS

_SOURCE = Path(__file__).parent / "baselines" / "paper_loop.c"
_CHECKED_TRANSITIONS = 200
_USUAL, _MORE = 1_500_000, 3_000_000  # transitions
_LONG_DELAYS = {**PRESETS["retailer-46"]["model"], "warehouse_levels": range(420, 521, 10)}


class C:
    """Built for the job's sizes, and without AVX-512 if our kernels are."""

    def __init__(self, job: Training, folder: str, duration: float) -> None:
        keys = job.model.keys()
        names = ("warehouse_delay", "store_delay", "demand_mean", "demand_std")
        sizes = {name: keys[name] for name in names}
        sizes.update(features=job.value.size, lowest_level=keys["warehouse_levels"][0])
        flags = [f"-D{name.upper()}={size}" for name, size in sizes.items()]
        flags += ["-mno-avx512f"] * (VECTOR_BITS == 256)
        self.program = Path(folder, "paper_loop")
        command = ["gcc", "-Ofast", "-march=native", *flags, _SOURCE, "-o", self.program, "-lm"]
        subprocess.run(command, check=True)  # type: ignore[arg-type]
        self.count = 1000
        self.count = max(self.count, round(duration / self.timer()))

    def timer(self) -> float:
        printed = subprocess.check_output([self.program, str(self.count)])
        microseconds, self.candidates, _ = map(float, printed.split())
        return microseconds / 1e6


def _twin(module: Any, job: Training) -> Any:
    fitted, first = job.record.features[0], job.record.first_weights
    return module.Loop(job.model, fitted["centres"], float(fitted["width"]), first)


def check_twin(module: Any, job: Training) -> None:
    """Given our states and costs, the baseline must take our controls and reach our weights."""
    learning, twin = LinearLearning(job), _twin(module, job)
    log = learning.sim.log = new_log(job.model, _CHECKED_TRANSITIONS)
    loop.advance(learning.sim, _CHECKED_TRANSITIONS)
    phi = None
    for time, state in enumerate(log.states):
        post, phi_next = twin.choose(state)
        require((post == log.posts[time]).all(), f"{module.__name__}'s control at step {time}")
        if time:
            twin.update(phi, log.costs[time - 1], phi_next)
        phi = phi_next
    error = np.linalg.norm(twin.weights - learning.weights) / np.linalg.norm(twin.weights)
    require(error < 1e-6, f"{module.__name__}'s weights")


def _extra_time(work: str, job: Training, target: float, **settings: Any) -> Row:
    """Of whole runs, with their checks and history. Noise only adds time, so the least counts."""

    def training(transitions: int) -> Timed:
        return Timed(lambda: fastndp.train("paper", transitions=transitions, **settings))

    with tempfile.TemporaryDirectory() as folder:
        timers = (training(_USUAL), C(job, folder, 4).timer, training(_USUAL + _MORE))
        usual, theirs, longer = interleave(*timers, rounds=6, summary=min)
    return row(f"{work}, {_MORE:,} more", (longer - usual) / _MORE, "C", theirs, target)


def run(quick: bool) -> list[Row]:
    duration, rounds = (0.15, 3) if quick else (0.2, 25)
    paper, block = prepared("paper"), {"kind": "block-lspe", "trace_decay": 0.8}
    cases = {
        "train paper": (paper, 6),
        "paper, block λ-LSPE": (prepared("paper", learner=block), 10),
        "paper, 256 features": (prepared("paper", features={"gaussians": 255}), 4),
        "paper, retailer-46": (prepared("paper", model=_LONG_DELAYS), 3),
    }
    rows = []
    for work, (job, target) in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            ours, c = Ours(job, duration), C(job, folder, duration)
            fused = Ours(job, duration, fused=True)
            first, later, theirs = interleave(ours.timer, fused.timer, c.timer, rounds=rounds)
        note = f"candidates a step: {ours.candidates:.1f} and {c.candidates:.1f}"
        rows.append(row(work, first, "C", theirs, target, note=note))
        rows.append(row(f"{work}, fused", later, "C", theirs, target))
    if not quick:
        rows.append(_extra_time("train paper", paper, 6))
        rows.append(_extra_time("paper, block λ-LSPE", paper, 10, learner=block))
    for name, module, target in (("plain Numba", paper_numba, 2), ("NumPy", paper_numpy, 30)):
        check_twin(module, paper)
        ours, twin = Ours(paper, duration), _twin(module, paper)
        mine, theirs = interleave(ours.timer, paced(twin.advance, duration), rounds=rounds)
        note = f"candidates a step: {ours.candidates:.1f} and {twin.listed / twin.time:.1f}"
        rows.append(row("train paper", mine, name, theirs, target, note=note + "; same weights"))
    return rows
