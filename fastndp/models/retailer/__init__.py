"""One warehouse and its stores."""

from typing import Any

MODEL, FEATURES = "Retailer", ("marginal.Marginal",)

# Only the paper's presets fix any training settings.
_PAPER: dict[str, Any] = {
    "model": {
        "name": "retailer",
        "warehouse_levels": list(range(200, 301, 10)),
        "store_levels": list(range(0, 46, 5)),
    },
    "recipe": "plain",
    "transitions": 1_500_000,
    "features": {
        "kind": "rbf",
        "gaussians": 63,
        "centres": "normal",
        "symmetric": True,
        "width": 60.0,
    },
    "learner": {"kind": "lspe", "discount": 0.99, "trace_decay": 0.8, "step": 1.0, "delta": 10.0},
    "exploration": {"kind": "greedy"},
    "baseline": {"search": "exhaustive"},
    "pilot": {
        "transitions": 60_000,
        "exploration": {"kind": "noise", "rule": "levels", "scale": 1.0},
        "fit": "returns",
    },
    "validation": {"every": 50_000, "paths": 10, "steps": 1000},
    "evaluation": {"paths": 50, "steps": 10_000},
}

PRESETS: dict[str, dict[str, Any]] = {
    "paper": _PAPER,
    "paper-epsilon": {
        **_PAPER,
        "exploration": {"kind": "epsilon", "epsilon": {"start": 0.99, "scale": 3e5, "power": 3.0}},
    },
    "paper-linear": {**_PAPER, "features": {"kind": "linear", "standardise": False}},
    "paper-ridge": {  # ours, and not the paper's
        **_PAPER,
        "features": {**_PAPER["features"], "width": 200.0},
        "learner": {**_PAPER["learner"], "penalty": 2e-9, "trace_decay": 0.0},
        "exploration": {"kind": "noise", "rule": "control", "scale": 1.5},
    },
    "retailer": {"model": {"name": "retailer"}},
    "retailer-46": {
        "model": {
            "name": "retailer",
            "warehouse_delay": 5,
            "store_delay": 3,
            "demand_mean": 0.0,
            "demand_std": 20.0,
        }
    },
    "retailer-small": {
        "model": {
            "name": "retailer",
            "stores": 1,
            "warehouse_delay": 0,
            "store_delay": 1,
            "production_capacity": 10,
            "warehouse_capacity": 50,
            "store_capacity": 50,
            "wait_probability": 1.0,
            "special_delivery_cost": 10.0,
            "shortage_cost": 50.0,
            "warehouse_storage_cost": 1.0,
            "store_storage_cost": 2.0,
            "demand_std": 8.0,
        }
    },
}
