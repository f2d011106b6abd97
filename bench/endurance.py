"""A long `paper` run's memory and B⁻¹: python -m bench.endurance [TRANSITIONS]

The run itself is the real learning stage, with checkpoints. B is summed beside it, from a log of
its post-decision states that is emptied after every call of the loop.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil

from fastndp.core.simulation import new_log
from fastndp.methods.learners import lspe_inverse
from fastndp.runs import folder as folders
from fastndp.runs.execution import plan
from fastndp.support.machine import one_blas_thread
from fastndp.training import pipeline
from fastndp.training.linear import LinearLearning
from fastndp.values.features.base import encode_rows

_LOG_ROWS = 500_000  # more than one call of the loop makes
_BATCH = 4096


def main(transitions: int, out: Path) -> None:
    run = plan("paper", {"transitions": transitions})
    job, process = run.training, psutil.Process()
    pipeline.prepare(job)
    learning = LinearLearning(job)
    sim, size = learning.sim, job.value.size
    log = sim.log = new_log(job.model, _LOG_ROWS)
    log.states[:] = log.posts[:] = 0  # so that the log's pages count from the start
    gram = np.eye(size, dtype=np.longdouble) / job.settings.learner.delta
    summed, tenths = 0, 0

    def due() -> bool:
        nonlocal summed, tenths, gram
        for first in range(0, log.count, _BATCH):
            posts = log.posts[first : min(first + _BATCH, log.count)]
            phi = np.insert(encode_rows(job.value.term.encode, posts, size - 1), 0, 1, axis=1)
            gram += phi.T @ phi
        summed, log.count = summed + log.count, 0
        before, tenths = tenths, 10 * sim.time // transitions
        return tenths > before

    def save() -> None:
        assert summed == sim.time
        folders.write_checkpoint(out, run.description, job.record)
        kept = lspe_inverse(learning.learner.update.data, size)
        pending = sim.learning.transition.phi  # its transition is not in B⁻¹ yet
        direct = np.linalg.inv((gram - np.outer(pending, pending)).astype(float))
        cells = (
            f"{sim.time:,}",
            f"{process.memory_info().rss / 2**20:.0f}",
            f"{(out / folders.CHECKPOINT).stat().st_size / 2**10:.0f}",
            np.abs(kept - kept.T).max(),
            f"{np.linalg.eigvalsh(kept).min():.1e}",
            f"{np.linalg.norm(kept - direct) / np.linalg.norm(direct):.1e}",
        )
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)

    print("| transitions | memory, MiB | checkpoint, KiB | asymmetry | least eigenvalue | error |")
    print("|---" * 6 + "|")
    job.due, job.save = due, save
    with one_blas_thread():
        learning.run()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(float(sys.argv[1])) if sys.argv[1:] else 10**8, Path(scratch))
