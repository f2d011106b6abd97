"""Draw the published figures of training runs: python plots/make.py

scaling.png is the figure that `python -m bench scaling` saves.
"""

import shutil
import tempfile
from pathlib import Path

import fastndp
from fastndp.reproduction import describe

HERE = Path(__file__).parent

with tempfile.TemporaryDirectory() as folder:
    report = fastndp.reproduce(Path(folder, "paper"))
    print(describe(report))
    for figure in map(Path, report["figures"]):
        shutil.copy(figure, HERE / f"paper-{figure.name}")
    *_, policy = fastndp.train("retailer").plot(folder)
    shutil.copy(policy, HERE / "retailer-policy.png")
    shops = HERE.parent / "examples" / "shops"
    run = fastndp.train(fastndp.Network(sites=shops / "sites.csv", sales=shops / "sales.csv"))
    *_, policy = run.plot(folder, over=["Depot", "Market"])
    shutil.copy(policy, HERE / "shops.png")
