"""The command line, cold and warm, by the wall clock."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.timing import Row, interleave, require, seconds, wall

# Every stage runs, but with so little work that the kernels take a few milliseconds in all.
_IDLE = (
    "--transitions 1000 --set baseline.search=pattern --set baseline.steps=100 "
    "--set pilot.transitions=2000 --set validation.steps=10 --set search.generations=0 "
    "--set evaluation.paths=2 --set evaluation.steps=10"
)


def _fastndp(arguments: str, folder: str, **environment: str) -> float:
    command = [sys.executable, "-m", "fastndp", *arguments.split()]
    paths = os.pathsep.join(map(os.path.abspath, sys.path))
    variables = {**os.environ, "PYTHONPATH": paths, **environment}
    return seconds(
        lambda: subprocess.run(command, cwd=folder, env=variables, capture_output=True, check=True),
        wall,
    )


def _help_imports_numba() -> bool:
    command = [sys.executable, "-X", "importtime", "-m", "fastndp", "--help"]
    return "numba" in subprocess.run(command, capture_output=True, text=True, check=True).stderr


def _own_model(name: str) -> Row:
    """From its functions' first use to the end of the checker's walk, the second time."""
    path = Path(__file__).parents[1] / "examples" / f"{name}.py"
    script = (
        f"import runpy, time; model = runpy.run_path({str(path)!r})['model']; "
        "began = time.perf_counter(); model.check(); print(time.perf_counter() - began)"
    )
    *_, spent = (float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(2))
    return {"work": f"examples/{name}.py, ready in a new process", "ours": spent, "limit": 0.5}


def run(quick: bool) -> list[Row]:
    require(not _help_imports_numba(), "--help imports Numba")
    with tempfile.TemporaryDirectory() as folder:

        def warm(work: str, arguments: str, **more: object) -> Row:
            _fastndp(arguments, folder)
            (spent,) = interleave(lambda: _fastndp(arguments, folder), rounds=1 if quick else 3)
            return {"work": work, "ours": spent, **more}

        rows = [warm("--help", "--help", note="Numba is not imported")]
        for preset in ("paper",) if quick else ("paper", "retailer"):
            idle = f"train {preset} {_IDLE} --out {preset} --overwrite"
            rows.append(warm(f"train {preset}: outside its kernels", idle, limit=1.0))
            cold = _fastndp(idle, folder, NUMBA_CACHE_DIR=str(Path(folder, f"{preset}-cache")))
            rows.append({"work": f"train {preset}: first ever", "ours": cold, "limit": 20.0})
        rows.append(warm("evaluate paper, 100,000 steps", "evaluate paper --paths 10 --steps 1e4"))
        rows.append(warm("solve lost-sales", "solve lost-sales"))
        rows += [_own_model(name) for name in ("staffing", "lost_sales")]
        if not quick:
            rows.append({"work": "train paper, whole", "ours": _fastndp("train paper", folder)})
    return rows
