"""A transition of each model, with each feature map and learner."""

from typing import Any

from bench.timing import Row, loop_row

LEARNERS = ("block-lspe", "lspe", "td", "lstd", "returns")
_GENERAL = ("rbf", "linear", "quadratic", "polynomial")
# A summary, or a smaller model, where the whole state would need too many features.
CASES: list[tuple[dict[str, Any], dict[str, Any]]] = [
    *(({"name": "retailer"}, {"kind": kind}) for kind in ("marginal", "rbf", "linear")),
    *(({"name": "retailer"}, {"kind": kind, "on": "totals"}) for kind in (*_GENERAL[2:], "custom")),
    *(({"name": "lost-sales"}, {"kind": kind}) for kind in ("projection", *_GENERAL)),
    ({"name": "lost-sales", "lead_time": 1}, {"kind": "table", "low": [0, 0], "high": [15, 15]}),
    *(({"name": "machines"}, {"kind": kind}) for kind in _GENERAL[:3]),
    ({"name": "machines"}, {"kind": "custom", "on": "pairs"}),
    ({"name": "machines", "machines": 4}, {"kind": "polynomial"}),
    ({"name": "machines", "machines": 2}, {"kind": "table"}),
    *(({"name": "tetris"}, {"kind": kind, "on": "dellacherie"}) for kind in (*_GENERAL, "custom")),
    ({"name": "tetris"}, {"kind": "custom", "on": "bertsekas"}),
]


def _name(model: dict[str, Any], features: dict[str, Any]) -> str:
    changes = "".join(f" {key}={value}" for key, value in model.items() if key != "name")
    summary = f" on {features['on']}" if "on" in features else ""
    return f"{model['name']}{changes}, {features['kind']}{summary}"


def run(quick: bool) -> list[Row]:
    """The quick form gives each case one learner, in turn."""
    return [
        loop_row(
            f"{_name(model, features)}, {learner}",
            model["name"],
            0.05,
            model=model,
            features=[features],
            learner=learner,
            pilot={"transitions": 5000},
        )
        for at, (model, features) in enumerate(CASES)
        for learner in ([LEARNERS[at % len(LEARNERS)]] if quick else LEARNERS)
    ]
