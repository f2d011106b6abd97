"""All that a run has found so far: what a checkpoint holds."""

from dataclasses import dataclass, field
from typing import Any

from fastndp.methods.memory import Arrays
from fastndp.settings.tables import Settings


@dataclass
class Record:
    """Each stage fills in its own fields. A format gives them their keys in a file."""

    # Tuning the baseline
    levels: Any = None
    derived_keys: dict[str, Any] | None = None  # of the model, from those levels
    timescale: int | None = None
    # The race
    race: dict[str, Any] | None = None  # its `winner`, that one's `changes`, and all their `costs`
    # The pilot run
    features: list[Arrays] = field(default_factory=list)
    pilot_states: Any = None
    pilot_posts: Any = None
    prior: Arrays = field(default_factory=dict)
    cost_scale: float = 1.0  # a step's root-mean-square cost: the unit of all derived costs
    constant: bool = False  # whether the first weight is an offset
    first_weights: Any = None
    # Learning
    learner: Arrays = field(default_factory=dict)
    loop: Arrays = field(default_factory=dict)
    history: Arrays = field(default_factory=dict)
    checks: Arrays = field(default_factory=dict)
    convergence: Arrays = field(default_factory=dict)
    last_look: Arrays = field(default_factory=dict)  # what its next row is compared with
    contenders: Arrays = field(default_factory=dict)  # each check's weights, and its paths' costs
    baseline_check_costs: Any = None
    best: Arrays = field(default_factory=dict)  # of the checks
    best_learner: Arrays = field(default_factory=dict)
    recoveries: int = 0
    divergences: int = 0
    condition: float | None = None
    last_weights: Any = None
    kept_weights: Any = None
    # The search, selection and the report
    search_gram: Any = None
    search_scale: Any = None
    search_costs: Any = None
    searched_weights: Any = None
    final_weights: Any = None
    searched_kept: bool = False
    returned: str | None = None
    report: dict[str, Any] | None = None

    @property
    def transitions(self) -> int:
        return int(self.loop.get("time", 0))

    def settled(self, settings: Settings) -> Settings:
        """Those of the race's winner, once there is one."""
        return settings.changed(self.race["changes"]) if self.race else settings

    def reopen(self) -> None:
        """Forget what followed learning, so that more of it can be added."""
        self.last_weights = self.kept_weights = self.searched_weights = self.final_weights = None
        self.search_gram = self.search_scale = self.search_costs = self.report = None
