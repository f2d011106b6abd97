"""Save runs in today's format, before it is released: python tests/saved/make.py [NAME ...]"""

import json
import runpy
import sys
from pathlib import Path

import numpy as np

import fastndp
from fastndp.runs.folder import FORMAT

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))
import networks
from helpers import quick

FEW = {"kind": "rbf", "gaussians": 7}
RUNS = {
    "lost-sales": ("lost-sales", {}),
    "paper": ("paper", {"features": FEW}),
    "counter": (runpy.run_path(str(HERE / "counter.py"))["model"], {"features": FEW}),
    "dual-sourcing": ("dual-sourcing", {"race": {"work": 0.1}, "validation": {"every": 4096}}),
}
SHOPS = fastndp.Network(sites=networks.SHOPS, sales=networks.rows_of(networks.demand(100)))
RUNS = {name: (target, quick(**settings)) for name, (target, settings) in RUNS.items()}
RUNS["shops"] = (SHOPS, {"features": {"width": 4}, "validation": {"fall_back": False}})

for name in sys.argv[1:] or RUNS:
    target, settings = RUNS[name]
    folder = HERE / f"format-{FORMAT}" / name
    run = fastndp.train(target, out=folder, overwrite=True, **{**settings, "transitions": 4096})
    states = fastndp.simulate(run.model, run.policy, steps=25).states[0]
    states = states[~np.isnan(states[:, 0])]
    decisions = {"states": states.tolist(), "actions": run.policy(states).tolist()}
    (folder / "decisions.json").write_text(json.dumps(decisions, separators=(",", ":")))
    (folder / ".lock").unlink(missing_ok=True)
