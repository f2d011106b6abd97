"""Figures. They are drawn without pyplot, so they need no display and leave its state alone."""

from pathlib import Path

from matplotlib.figure import Figure

from fastndp.errors import InputError
from fastndp.runs.folder import replacing


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def literal(text: str) -> str:
    """Users' text, safe from Matplotlib's reading of dollar signs as mathematics."""
    return text.replace("$", r"\$")


def save(figure: Figure, path: Path) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {path.parent}: {error.strerror}") from None
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=120)
    return path
