"""A network's ordering rules: the baseline, and its corrections by a neural network."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastndp.models.network.chain import Chain
from fastndp.values.direct import PolicyNetwork
from fastndp_kernels.lowlevel.arrays import Floats, aligned, constant, round_up, zeros
from fastndp_kernels.lowlevel.lanes import PATHS
from fastndp_kernels.models.network import outlook, policy
from fastndp_kernels.values.dense import ROWS
from fastndp_kernels.values.layers import matrix_shapes, new_layers

_PADDING = 32  # of the weights: whole vectors on any CPU


@dataclass(frozen=True)
class Forecast:
    """A level by exponential smoothing, times a weekday's factor and the season's."""

    smoothing: float = 0.15  # a week, for daily sales
    season: float = 0.5  # the share of earlier years' rise and fall that is expected again


@dataclass(frozen=True)
class Design:
    """All that decides a rule, but for its weights and the sales that it sees."""

    chain: Chain
    forecast: Forecast
    network: PolicyNetwork | None  # None for the baseline

    @property
    def head(self) -> int:
        """The weights that come before the networks'."""
        return round_up(len(self.chain.sites) + 2, _PADDING)

    def sizes(self, stage: int) -> dict[str, Any]:
        """Of the stores' network, or the suppliers'."""
        network, moving = self.network or PolicyNetwork(), round_up(policy.MOVING[stage], ROWS)
        signs = (outlook.OWN_SIGNS + outlook.ITEM_SIGNS) * bool(self.chain.history)
        return {
            "inputs": round_up(moving + policy.FIXED + signs, ROWS),
            "moving": moving,
            "outputs": policy.OUTPUTS,
            **network.model_dump(exclude={"kind"}),
        }

    def matrices(self, weights: np.ndarray) -> list[list[np.ndarray]]:
        """Views, by stage and layer."""
        found, at = [], self.head
        for shapes in self._shapes:
            ends = at + np.cumsum([0, *map(np.prod, shapes)])
            found.append(
                [weights[a:b].reshape(s) for a, b, s in zip(ends, ends[1:], shapes, strict=False)]
            )
            at = ends[-1]
        return found

    @property
    def _shapes(self) -> list[list[tuple[int, int]]]:
        names = ("inputs", "width", "depth", "outputs")
        return [matrix_shapes(*map(self.sizes(stage).get, names)) for stage in range(2)]  # type: ignore[arg-type]

    @property
    def counts(self) -> list[int]:
        """Each network's weights."""
        return [int(sum(map(np.prod, shapes))) * bool(self.network) for shapes in self._shapes]

    @property
    def size(self) -> int:
        return round_up(self.head + sum(self.counts), _PADDING)

    def plain_weights(self, factors: Any) -> Floats:
        """Those of the order-up-to rule with these safety factors."""
        weights, sites = np.zeros(self.size), len(self.chain.sites)
        weights[:sites], weights[sites : sites + 2] = factors, 1
        return weights

    def _outlook(self, series: np.ndarray, stop: int, paths: int, periods: int) -> outlook.Outlook:
        chain, groups = self.chain, -(-len(self.chain.sites) * paths // PATHS) + 1
        calendar = chain.history and chain.history.calendar
        memory, cycle, year = (
            (calendar.memory, calendar.cycle, calendar.year) if calendar else (0, 1, 0)
        )
        ahead, rates = chain.reach + 1 + outlook.AFTER, [0.4, self.forecast.smoothing, 0.06]
        fading = (1 - np.array(rates)[:, None]) ** (np.arange(memory) / cycle)
        fading[0] **= cycle**0.5
        shapes = {
            "window": (groups, memory + periods),
            "past_years": (2, memory + periods + ahead),
            "lags": (groups, 2),
            "lifts": (3, outlook.RECENT + ahead),
            "seen": (groups, outlook.SIGNS + outlook.OWN_SIGNS),
        }
        return outlook.Outlook(
            series=series,
            seasons=chain.seasons,
            own=chain.own,
            sources=np.arange(len(chain.sites)),
            stop=stop,
            cycle=cycle,
            memory=memory,
            foresight=year - cycle // 2,
            grain=float(chain.whole),
            season_weight=self.forecast.season,
            fading=constant(fading / fading.sum(axis=1, keepdims=True).clip(1), np.float32),
            days=aligned(np.ones((4, cycle, PATHS)), np.float32),
            **{name: zeros((*shape, PATHS), np.float32) for name, shape in shapes.items()},  # type: ignore[arg-type]
        )

    def rule(self, series: np.ndarray, stop: int, paths: int, periods: int) -> policy.Rule:
        """With room for so many paths and periods, and blind to the series from `stop` on."""
        sites, firsts = self.chain.sites, (self.head, self.head + self.counts[0])
        is_supplier, slots = sites.customers > 0, int(sites.slots.max())
        stores, suppliers = (
            new_layers(
                int(np.sum(is_supplier == stage)) * paths * bool(self.network),
                periods,
                first=firsts[stage],
                **self.sizes(stage),
            )
            for stage in range(2)
        )
        later = 1 + np.arange(slots - 1) * min(policy.BANDS - 1, slots - 1) // max(slots - 1, 1)
        return policy.Rule(
            tree=self.chain.tree(),
            outlook=self._outlook(series, stop, paths, periods),
            weights=zeros(self.size, np.float32),
            learned=bool(self.network),
            stores=stores,
            suppliers=suppliers,
            places=constant(
                np.where(is_supplier, is_supplier.cumsum(), (~is_supplier).cumsum()) - 1, np.int64
            ),
            bands=constant(np.append(0, later), np.int64),
        )
