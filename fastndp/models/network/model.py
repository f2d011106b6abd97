"""A tree of sites that hold stock (Alvo, Russo, Kanoria and Lee, 2023)."""

import datetime
import hashlib
import os
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, PrivateAttr, field_validator

from fastndp.core import replay
from fastndp.core.layout import Layout, require_counts, require_states
from fastndp.core.model import Spaces, Timeline
from fastndp.core.policy import Policy
from fastndp.errors import InputError
from fastndp.models.built_in import BuiltIn, dynamics_of
from fastndp.models.network import history, learning, measures, orders, policies, sites
from fastndp.models.network.chain import Chain
from fastndp.models.network.defaults import defaults_of
from fastndp.models.network.laws import Demand
from fastndp.models.network.names import places_of
from fastndp.models.network.rules import Design, Forecast
from fastndp.models.network.split import Split, blocks_of
from fastndp.support import limits
from fastndp.support.progress import logger
from fastndp.support.schema import Count, Real, key, spelled, unknown
from fastndp.support.tables import Spelling
from fastndp_kernels.engine.actions import ActionRule
from fastndp_kernels.engine.interfaces import Dynamics
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, constant, zeros
from fastndp_kernels.lowlevel.structs import Closure
from fastndp_kernels.models.network import dynamics as kernels

_TABLES = ("sites", "sales")
_DIGEST = "sha256:"
_VALIDATED = 2e6  # periods of a site, beyond which a check replays only some items


class Network(BuiltIn):
    """Any tree of warehouses and stores. docs/networks.md has the tables and the definition.

    Parameters
    ----------
    sites : path, data frame or list of dicts
        A row a site: `site`, `supplier`, `lead_time`, `holding_cost`, `shortage_cost` and, without
        sales, `demand_mean` and `demand_std`. It may have `capacity` and `pack_size`.
    sales : path, data frame or list of dicts, optional
        Rows of `date`, `site`, `quantity`, and perhaps `item` and `stockout`.
    unmet : "lost" or "backlog"
    whole_units : bool, default True
    demand : "normal", "poisson" or "negative-binomial"
        The law, without sales.
    correlation : float, default 0
        Of any two normal demands.
    validation_from, test_from : date, optional
        By default each part is 15% of the sales' periods.
    warmup_periods : int, optional
        Played from empty shelves before any cost counts.
    columns : dict, optional
        Your names for columns, as in `{"quantity": "Units sold"}`.
    decimal, date_order : str, optional
        "." or ","; "dmy" or "mdy". Needed only where a file can be read in two ways.

    Examples
    --------
    >>> store = {"site": "shop", "lead_time": 2, "holding_cost": 1, "shortage_cost": 9}
    >>> fastndp.Network(sites=[{**store, "demand_mean": 5}], demand="poisson").state_names
    ['shop: on hand', 'shop: due in 1']
    """

    name: Literal["network"] = "network"
    sites: Any = key(None, "the table of sites: a CSV or Excel file")
    sales: Any = key(None, "the table of sales; without it, demand follows a law")
    unmet: Literal["lost", "backlog"] = key("lost", "what becomes of unmet demand: lost or backlog")
    whole_units: bool = key(True, "of orders, and of normal demand")
    demand: Literal["normal", "poisson", "negative-binomial"] = key(
        "normal", "the law, without sales"
    )
    correlation: Annotated[Real, Field(ge=-1, le=1)] = key(0.0, "of any two normal demands")
    validation_from: datetime.date | None = key(None, "default: 15% of the periods before the test")
    test_from: datetime.date | None = key(None, "default: the last 15% of the periods")
    warmup_periods: Annotated[Count, Field(le=100_000)] | None = key(
        None, "played from empty shelves before any cost counts; default: from the lead times"
    )
    columns: dict[str, str] = key({}, 'your names for columns, as in {quantity = "Units sold"}')
    decimal: Literal[".", ","] | None = key(None, "the decimal mark, if a file leaves it in doubt")
    date_order: Literal["dmy", "mdy"] | None = key(None, "if a file leaves it in doubt")

    _chain: Chain = PrivateAttr()
    _digests: dict[str, str] = PrivateAttr(default_factory=dict)
    _paths: dict[str, str] = PrivateAttr(default_factory=dict)

    @field_validator("columns")
    @classmethod
    def _known_columns(cls, given: dict[str, str]) -> dict[str, str]:
        known = dict.fromkeys((*sites.COLUMNS, *history.COLUMNS, *orders.COLUMNS))
        for name in (name for name in given if spelled(name, known) not in known):
            raise ValueError(
                f"{unknown('column', name, known):.200}. Ours are the keys, and yours the values"
            )
        return {spelled(name, known): theirs for name, theirs in given.items()}

    def _read(self) -> None:
        """The tables' fields end as what was read from them."""
        if self.sites is None:
            raise InputError("model.sites: is required; give the table of sites (docs/networks.md)")
        given = {name: getattr(self, name) for name in _TABLES}
        self._paths = {
            k: os.fspath(v) for k, v in given.items() if isinstance(v, str | os.PathLike)
        }
        tree, past = self.sites, self.sales
        tree = tree if isinstance(tree, sites.Sites) else sites.read_sites(tree, self.spelling)
        if isinstance(past, history.History):
            past = past.at_sites(tree.names.tolist())
        elif past is not None:
            past = history.read_history(past, self.spelling, tree.names.tolist())
        if past and (tree is not given["sites"] or past is not given["sales"]):
            others = tree.special_items[places_of(tree.special_items.tolist(), past.items) < 0]
            if len(others):
                logger.warning(
                    "sites: these items have no sales: %.300s", ", ".join(np.unique(others))
                )
        unused = ("demand", "correlation") if past else ("validation_from", "test_from")
        for name in (n for n in unused if getattr(self, n) != type(self).model_fields[n].default):
            raise InputError(f"model.{name}: has no meaning {'with' if past else 'without'} sales")
        vars(self).update(sites=tree, sales=past)
        laws = None if past else Demand.of(tree, self.demand, self.correlation)
        self._chain = Chain(tree, past, laws, self.unmet == "backlog", self.whole_units)
        _ = self.split

    # Its data

    @property
    def chain(self) -> Chain:
        return self._chain

    @property
    def spelling(self) -> Spelling:
        return Spelling(self.columns, self.decimal, self.date_order)

    @cached_property
    def split(self) -> Split | None:
        return self.sales and Split.of(self.sales, self.validation_from, self.test_from)

    @property
    def items(self) -> list[str]:
        """In the order of a state's `item`, and of the paths of `simulate`."""
        return self.chain.items

    def on_chain(self, chain: Chain) -> Self:
        """For deciding on other sales, however few."""
        other = self.model_copy(update={"sales": chain.history})
        other._chain, other._digests = chain, {}
        return other

    def data(self) -> dict[str, np.ndarray]:
        return self.sites.data() | (self.sales.data() if self.sales else {})

    def _digest(self, name: str) -> str:
        if name not in self._digests:
            digest = hashlib.sha256()
            for part, array in getattr(self, name).data().items():
                digest.update(repr((part, array.dtype.str, array.shape)).encode())
                digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            self._digests[name] = _DIGEST + digest.hexdigest()[:16]
        return self._digests[name]

    def keys(self) -> dict[str, Any]:
        keys = self.model_dump(mode="json", exclude_none=True, exclude=set(_TABLES))
        return keys | {name: self._digest(name) for name in _TABLES if getattr(self, name)}

    def written_keys(self) -> dict[str, Any]:
        return self.keys() | self._paths

    def with_keys(self, changes: Mapping[str, Any]) -> Self:
        keys = self.keys()
        kept = [n for n in _TABLES if n in keys and str(changes.get(n, keys[n])) == keys[n]]
        columns = (
            {"columns": {**self.columns, **changes["columns"]}}
            if isinstance(changes.get("columns"), dict)
            else {}
        )
        changed = super().with_keys({**changes, **columns, **{n: getattr(self, n) for n in kept}})
        same = [name for name in kept if getattr(changed, name) is getattr(self, name)]
        changed._digests = {name: keys[name] for name in same}
        changed._paths |= {name: path for name, path in self._paths.items() if name in kept}
        return changed

    @classmethod
    def restored(cls, keys: Mapping[str, Any], data: Mapping[str, np.ndarray]) -> Self:
        digests = {
            n: keys[n]
            for n in _TABLES
            if isinstance(keys.get(n), str) and keys[n].startswith(_DIGEST)
        }
        kinds: dict[str, Any] = {"sites": sites.Sites, "sales": history.History}
        try:
            tables = {name: kinds[name].restored(data) for name in digests}
        except KeyError:
            raise InputError(
                "model: its tables are missing; a run keeps them in model.npz"
            ) from None
        found = cls(**{**keys, **tables})
        if any(found._digest(name) != digest for name, digest in digests.items()):
            raise InputError("model: the tables in model.npz are not those of this run")
        return found

    # How it moves

    @property
    def state_size(self) -> int:
        return int(self.sites.slots.sum() + (2 + self.chain.sells.sum() if self.sales else 0))

    @property
    def layout(self) -> Layout:
        return Layout(self.state_size + len(self.sites), 1, 1, label_size=len(self.sites))

    def _warmup_before(self, period: int) -> int:
        usual = 2 * self.chain.reach + 8 if self.sales else 10 * self.chain.reach + 50
        return min(usual if self.warmup_periods is None else self.warmup_periods, period)

    @property
    def warmup(self) -> int:
        return self._warmup_before(self.split.test if self.split else limits.PATHS)

    def _replayed(self, part: str) -> np.ndarray:
        """The items, evenly by size if only some."""
        count = len(self.items)
        if part != "validation" or not self.split:
            return np.arange(count)
        first, stop = self.split.span(part)
        most = max(int(_VALIDATED / ((stop - first) * len(self.sites))), 1)
        if count <= most:
            return np.arange(count)
        order = np.argsort(self.chain.mean_demand(first).sum(axis=1), kind="stable")
        return order[((np.arange(most) + 0.5) * count / most).astype(int)]

    def play(self, part: str) -> kernels.Play:
        """Under a law the part is all one. On a history it is "all", or one of the split's."""
        chain, first, stop = self.chain, 0, self.chain.series.shape[1]
        if self.split and part != "all":
            first, stop = self.split.span(part)
        nothing = np.zeros(0)
        laws = chain.demand or Demand(nothing.astype(str), nothing, nothing, 0.0)
        blocks = len(blocks_of(stop - first)) if stop else 1
        return kernels.Play(
            sites=chain.one_path(),
            laws=laws.kernel(chain.whole),
            series=chain.series,
            own=chain.own,
            items=constant(self._replayed(part), np.int64),
            first=first - self._warmup_before(first),
            scored=first,
            stop=stop,
            recent=max(4 * self.sales.calendar.cycle, 8) if self.sales else 0,
            tally=zeros(blocks * len(self.sites) * len(kernels.TALLY)),
        )

    def dynamics(self, part: str = "test") -> Dynamics:
        return dynamics_of(kernels.start, kernels.step, self.play(part))

    def replay(self, split: replay.Split) -> replay.Replay | None:
        if not self.split:
            return None
        first, stop = self.split.span(split)
        return replay.Replay(
            partial(self.dynamics, split),
            len(self._replayed(split)),
            self._warmup_before(first),
            blocks_of(stop - first),
            np.tile(np.isin(kernels.TALLY, self.cost_parts), len(self.sites)),
        )

    @property
    def cost_parts(self) -> tuple[str, ...]:
        return kernels.TALLY[:2]

    def parts(self, tally: Floats) -> dict[str, float]:
        return measures.parts_of(tally)

    def details(self, tallies: Floats2) -> dict[str, Any]:
        found = measures.details_of(self.sites.names.tolist(), tallies)
        if self.split:
            dates = self.sales.calendar.date(
                [0, self.split.validation, self.split.test, self.split.end - 1]
            )
            names = ("training_from", "validation_from", "test_from", "last")
            found["history"] = {
                "period": self.sales.calendar.name,
                "items": len(self.items),
                **dict(zip(names, map(str, dates), strict=True)),
            }
        return found

    def timeline(self, policy: Policy, over: Sequence[str]) -> Timeline:
        return measures.timeline_of(self, policy, over)

    # How it is controlled

    def candidates(self) -> Closure:
        return self.baseline(self.first_levels()).kernel().candidates

    def _shipments(self, highest: Any) -> ActionRule:
        return ActionRule(
            act=Closure(kernels.act, self.chain.one_path()),
            low=zeros(len(self.sites)),
            high=constant(np.broadcast_to(highest, len(self.sites))),
            whole=self.whole_units,
        )

    def action_rule(self, like: Policy | None = None) -> ActionRule:
        return self._shipments(2.0**53)

    def spaces(self) -> Spaces:
        """An agent meets only the periods for training."""
        means = self.chain.mean_demand(self.split.validation if self.split else 0).max(axis=0)
        packs = np.nan_to_num(self.sites.column("pack_size"))
        highest = np.ceil(3 * (self.chain.reach + 2) * means + 2 * packs + 5)
        return Spaces(self._shipments(highest), dynamics=self.dynamics("training"))

    def accepts(self, policy: Policy) -> bool:
        theirs, ours = getattr(policy.model, "chain", None), self.chain
        return theirs is not None and (
            theirs is ours or (theirs.history is ours.history and theirs.allows_the_same(ours))
        )

    def remade(self, policy: Policy) -> Policy:
        return (
            policy.on_records(self)
            if policy.on_records and isinstance(policy.model, Network)
            else policy
        )

    def decide(self, policy: Policy, stock: Any, sales: Any, **keys: Any) -> list[dict[str, Any]]:
        for name in keys.keys() - vars(self.spelling):
            raise InputError(f"decide: {unknown('key', name, vars(self.spelling))}")
        return orders.orders_of(self.with_keys(keys) if keys else self, policy, stock, sales)

    def first_levels(self) -> Floats:
        return policies.levels_of(self.chain, Forecast(), np.zeros(len(self.sites)))

    def tuned_levels(self, seed: int) -> Floats:
        return learning.tuned_levels(learning.Course(self, seed))

    def baseline(self, levels: ArrayLike) -> Policy:
        forecast, factors = policies.from_levels(self.chain, np.asarray(levels, float))
        design = Design(self.chain, forecast, None)
        return policies.policy_of(
            self, design, design.plain_weights(factors), "order-up-to", levels
        )

    def pathwise(self, levels: Floats, seed: int, network: Any) -> learning.Rules:
        forecast, factors = policies.from_levels(self.chain, levels)
        return learning.Rules(
            learning.Course(self, seed), Design(self.chain, forecast, network), factors
        )

    def defaults(self) -> dict[str, Any]:
        return defaults_of(learning.Course(self, 0))

    def with_summaries(self, **summaries: Any) -> Self:
        raise InputError("summaries: a network learns its policy directly, and has no features")

    def exact_form(self) -> Any:
        raise InputError("model: a network has too many allocations to be solved exactly")

    # As users see it

    @property
    def state_names(self) -> list[str]:
        names = self.sites.names.tolist()
        stock = [
            f"{name}: {f'due in {slot}' if slot else 'on hand'}"
            for name, slots in zip(names, self.sites.slots, strict=True)
            for slot in range(slots)
        ]
        recent = [f"{name}: recent sales" for name in self.sites.names[self.chain.sells]]
        return [*stock, "item", "period", *recent] if self.sales else stock

    @property
    def action_names(self) -> list[str]:
        return [f"{name}: order" for name in self.sites.names]

    def to_public_actions(self, states: Floats2, posts: Floats2, labels: Floats2) -> np.ndarray:
        actions = labels[:, 0] if labels.shape[1] == 1 else labels
        return np.rint(actions).astype(np.int64) if self.whole_units else actions

    def to_kernel_states(self, states: Floats2) -> Floats2:
        slots = self.sites.slots
        stock, may_owe = states[:, : slots.sum()], np.zeros(slots.sum(), bool)
        may_owe[np.cumsum(slots) - slots] = self.chain.sells & self.chain.backlog
        require_states((stock >= 0) | may_owe, "stock must not be negative, but for a backlog")
        require_states(np.abs(stock) <= 1e12, "stock must be at most 1e12")
        if self.sales:
            require_counts(when := states[:, slots.sum() :][:, :2])
            last = (len(self.items) - 1, self.sales.periods)
            require_states(when <= last, f"its item and period must be at most {last}")
        return states
