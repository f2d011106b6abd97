"""Save runs in today's format, before it is released: python tests/saved/make.py"""

import json
import runpy
import sys
from pathlib import Path

import fastndp
from fastndp.runs.folder import FORMAT

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))
from helpers import quick

FEW = {"kind": "rbf", "gaussians": 7}
RUNS = {
    "lost-sales": ("lost-sales", {}),
    "paper": ("paper", {"features": FEW}),
    "counter": (runpy.run_path(str(HERE / "counter.py"))["model"], {"features": FEW}),
    "dual-sourcing": ("dual-sourcing", {"race": {"work": 0.1}, "validation": {"every": 4096}}),
}

for name, (target, settings) in RUNS.items():
    folder = HERE / f"format-{FORMAT}" / name
    run = fastndp.train(target, out=folder, overwrite=True, **quick(transitions=4096, **settings))
    states = run.model.to_public_states(run.record.pilot_states[:50])
    decisions = {"states": states.tolist(), "actions": run.policy(states).tolist()}
    (folder / "decisions.json").write_text(json.dumps(decisions, separators=(",", ":")))
    (folder / ".lock").unlink(missing_ok=True)
