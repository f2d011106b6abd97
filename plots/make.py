"""Draw the published figures of training runs: python plots/make.py

scaling.png is the figure that `python -m bench scaling` saves, and paper-long.png the convergence
figure of the long experiment in docs/paper.md.
"""

import shutil
import tempfile
from pathlib import Path

import fastndp
from fastndp.figures.canvas import new_figure
from fastndp.figures.convergence import draw_measure
from fastndp.figures.run import draw_weights
from fastndp.reproduction.text import describe
from fastndp.training.report import SETTLED_DRIFT

HERE = Path(__file__).parent

SEEDS = range(1, 11)


def draw_settling(experiment: Path) -> None:
    """The README's figure: the first seed's weights, and all seeds' movement."""
    presets = {"the paper's method": "paper", "ours: a ridge, and noise": "paper-ridge"}
    runs = {
        name: [fastndp.load(experiment / f"seed-{seed}" / preset).curves for seed in SEEDS]
        for name, preset in presets.items()
    }
    figure = new_figure(13, 4)
    *panels, last = figure.subplots(1, 3)
    for axes, (name, (first, *_)) in zip(panels, runs.items(), strict=True):
        draw_weights(axes, first.history["transitions"], first.history["weights"][:, 1:])
        axes.set_title(f"{name} (seed 1)", fontsize="medium")
    panels[0].set_ylabel("the Gaussians' weights")
    draw_measure(last, runs, "weights_moved")
    last.axhline(SETTLED_DRIFT, color="black", ls=":", label="settled")
    last.set_title("moved over the last tenth (ten seeds)", fontsize="medium")
    last.legend()
    figure.savefig(HERE / "settling.png", dpi=110)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        report = fastndp.reproduce(folder, seeds=SEEDS)
        print(describe(report))
        for figure in map(Path, report["figures"]):
            shutil.copy(figure, HERE / f"paper-{figure.name}")
        draw_settling(Path(folder))
        *_, policy = fastndp.train("retailer").plot(folder)
        shutil.copy(policy, HERE / "retailer-policy.png")
        shops = HERE.parent / "examples" / "shops"
        run = fastndp.train(fastndp.Network(sites=shops / "sites.csv", sales=shops / "sales.csv"))
        *_, policy = run.plot(folder, over=["Depot", "Market"])
        shutil.copy(policy, HERE / "shops.png")


if __name__ == "__main__":
    main()
