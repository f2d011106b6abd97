"""Scoring with the neural value, against the core's peak in single precision."""

import numpy as np
from numba import njit

import fastndp
from bench.timing import Row, interleave, paced, prepared, row
from fastndp.values.neural import NeuralValue
from fastndp_kernels.engine.loop import list_on
from fastndp_kernels.engine.menu import Menu
from fastndp_kernels.lowlevel import peak
from fastndp_kernels.lowlevel.arrays import Floats, zeros
from fastndp_kernels.values import neural
from fastndp_kernels.values.network import forward
from fastndp_kernels.values.points import BATCH, Points

_RETAILER = {"kind": "neural", "on": "totals"}


@njit
def _forward(points: Points, times: int) -> None:
    for _ in range(times):
        forward(points.network, points.batch, BATCH, points.results)


@njit
def _score(valuer: neural.Valuer, state: Floats, menu: Menu, times: int) -> None:
    list_on(valuer.candidates, state, menu)
    for _ in range(times):
        valuer.points.version += 1  # as if the weights had changed, so that no value is known
        neural.value_menu(valuer)


def run(quick: bool) -> list[Row]:
    duration, values = 0.05 if quick else 0.2, zeros(peak.CHAINS * peak.SINGLE_LANES, np.float32)
    limit = paced(lambda count: peak.singles(values, count), duration)
    job = prepared(fastndp.Retailer(), features=_RETAILER, recipe="plain")
    assert isinstance(job.value, NeuralValue)
    valuer, state = job.value.valuer(), job.record.pilot_states[0].copy()
    neural.load(valuer, np.random.default_rng(0).normal(0, 0.1, job.value.size))
    menu = paced(lambda count: _score(valuer, state, valuer.menu, count), duration)
    batch = paced(lambda count: _forward(valuer.points, count), duration)
    rows = []
    for work, timer, count in (("a batch", batch, BATCH), ("a menu", menu, valuer.menu.count)):
        mine, a_round = interleave(timer, limit, rounds=5)
        ideal = a_round / len(values) * job.value.size  # a multiply-add for each weight
        note = f"{count} candidates, {job.value.size:,} weights"
        rows.append(row(f"a candidate of {work}", mine / count, "the peak", ideal, 0.5, note=note))
    return rows
