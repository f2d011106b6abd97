"""How long a system takes to forget its start, or to end an episode, under a policy.

docs/methods.md explains the tests. A timescale is a number of steps: 0 if the model's usual
warm-up or the usual limit on an episode is enough, and None if none was found.
"""

import math

import numpy as np
from scipy.special import chdtri, stdtrit

from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy
from fastndp.core.sampling import BLOCKS, Sampler, Window
from fastndp.core.simulation import stream_key
from fastndp_kernels.lowlevel.arrays import Floats3

LONGEST_MEMORY = 100_000
PATIENCE = LONGEST_MEMORY // 4  # for the timescale of a policy that is only compared with others
LONGEST_EPISODE = 2**22
_WARMUP_MEMORIES = 6
_PATHS = 32
_GROUP = 8  # blocks
_COST_RATIO, _STATE_RATIO = 1.6, 2.5  # the variance ratios that still count as forgetting
_FALSE_ALARM = 1e-4
_NEGLIGIBLE = 1e-6  # of the costs' size
_STATES_COUNT_TO = 2**12  # a variable that is slower still, and moves no cost, is a mere counter


def window_of(model: ModelBase, steps: int, timescale: int, memories: float = 8) -> Window:
    """At least `steps` long, and so many times the timescale; episodes may last all of it."""
    if model.episodic:
        return Window(max(steps, timescale))
    warmup = max(model.warmup, _WARMUP_MEMORIES * timescale)
    return Window(max(steps, math.ceil(memories * timescale)), warmup, 2 * timescale)


def _variance_ratios(blocks: Floats3) -> np.ndarray:
    """For each number: about 1 if a path's blocks are independent, and up to 10 if they drift."""
    changes = blocks - blocks.mean(axis=1, keepdims=True)
    groups = changes.reshape(len(blocks), -1, _GROUP, blocks.shape[2]).mean(axis=2)
    fine = changes.var(axis=1, ddof=1).mean(axis=0)
    floor = _NEGLIGIBLE**2 * np.mean(blocks**2, axis=(0, 1)) + np.finfo(float).tiny
    return _GROUP * groups.var(axis=1, ddof=1).mean(axis=0) / (fine + floor)


def costs_forget(blocks: Floats3) -> bool:
    """Whether the blocks' costs show no memory of each other, and the first none of the start."""
    costs, freedom = blocks[..., 0], len(blocks) * (BLOCKS // _GROUP - 1)
    first = costs[:, 0] - costs[:, 1:].mean(axis=1)
    chance = stdtrit(len(first) - 1, 1 - _FALSE_ALARM) * first.std(ddof=1) / math.sqrt(len(first))
    return bool(
        _variance_ratios(blocks[..., :1])[0]
        <= max(_COST_RATIO, chdtri(freedom, _FALSE_ALARM) / freedom)
        and abs(first.mean()) <= chance + _NEGLIGIBLE * np.abs(costs).mean()
    )


def _memory(sampler: Sampler, longest: int) -> int | None:
    model, key = sampler.model, stream_key(0, "timescale")
    block, timescale, costs_from = max(model.warmup // _WARMUP_MEMORIES, 8), 0, None
    while True:
        window = window_of(model, BLOCKS * block, timescale)
        blocks = sampler(key, _PATHS, window, watch=2, label="measuring memory").blocks
        ratios = _variance_ratios(blocks)
        if not costs_forget(blocks):
            costs_from = None
        elif ratios[1:].max() <= _STATE_RATIO:
            return timescale
        elif costs_from is None:
            costs_from = timescale
        if costs_from is not None and block >= _STATES_COUNT_TO:
            return costs_from
        if 2 * block > longest:
            return None
        block = timescale = block * (
            4 if ratios[0] > _GROUP / 2 and 4 * block < LONGEST_MEMORY else 2
        )


def _episode_limit(sampler: Sampler) -> int | None:
    """Four times the longest of a few episodes. Lengths mostly have an exponential tail."""
    if sampler.bound() == "upper":  # a longer episode only gains, so a cut-off favours nothing
        return 0
    limit, longest = 1024, None
    while limit <= LONGEST_EPISODE:
        paths = min(max(LONGEST_EPISODE // limit, 4), 2 * _PATHS)
        sample = sampler(stream_key(0, "timescale"), paths, Window(limit), label="timing episodes")
        if not sample.unfinished.all():
            longest = max(longest or 0, 4 * int(sample.lengths[~sample.unfinished].max()))
        if not sample.unfinished.any():
            break
        limit *= 8
    return longest


def timescale_of(model: ModelBase, policy: Policy, longest: int = LONGEST_MEMORY) -> int | None:
    """Measured on random numbers of its own, and remembered with the policy."""
    if model.replay("test"):  # it lasts as long as its records
        return 0
    policy = policy.paced_by or policy
    identity = repr((model.keys(), model.code()))
    found, patience = policy.timescales.get(identity, (None, 0))
    if found is None and patience < longest:
        sampler = Sampler(model, policy, model.training_dynamics())
        found = _episode_limit(sampler) if model.episodic else _memory(sampler, longest)
        policy.timescales[identity] = found, LONGEST_MEMORY if model.episodic else longest
    return found


def working_timescale(model: ModelBase, policy: Policy) -> int:
    """For comparing policies like this one, with less patience and never a failure."""
    found = timescale_of(model, policy, PATIENCE)
    return 1024 if found is None else found
