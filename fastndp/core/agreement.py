"""Check that a model's `step` draws from the law that its `outcomes` lists."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, bdtrc, chdtrc

from fastndp.core.failures import shown
from fastndp.core.model import ModelBase
from fastndp.core.simulation import stream_key
from fastndp.errors import InputError, named
from fastndp_kernels.engine import expected as kernels
from fastndp_kernels.engine.cache import new_cache
from fastndp_kernels.engine.interfaces import Dynamics
from fastndp_kernels.engine.streams import Stream
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, zeros

_DRAWS, _SECOND_DRAWS = 400_000, 2_000_000
_MOST_POSTS, _MOST_SECOND_LOOKS = 100, 4
_COMPARISONS = 2e8  # of a drawn state with a listed one
_CHANCE, _ERRORS = 1e-11, 7  # of refusing a right model, in any one test
_WELL_SEEN = 200  # draws of one next state
_COST_TOLERANCE = 1e-3  # a listed cost may be a mean that includes what is too rare to draw


def expected_step(model: ModelBase, dynamics: Dynamics) -> kernels.Expected:
    outcomes, layout = model.outcomes(), model.layout
    assert outcomes
    return kernels.Expected(
        step=dynamics.step,
        list_outcomes=outcomes[0],
        listed=layout.outcomes(model.state_size, outcomes[1]),
        tally=dynamics.tally,
        before=zeros(len(dynamics.tally)),
        known=new_cache(layout.post_size, 1 + len(dynamics.tally)),
    )


@dataclass(frozen=True)
class _Tally:
    """By next state: its probability and the first two moments of its cost, times that."""

    listed: Floats2
    drawn: Floats2  # likewise, as sums over the draws
    states: Floats2

    def costs_differ(self, least_seen: int) -> np.ndarray:
        """For each next state that was drawn so often, and last for all together."""
        seen = self.drawn[:, 0] >= least_seen
        listed, drawn = (
            np.vstack([each[seen], each.sum(axis=0)]) for each in (self.listed, self.drawn)
        )
        means, squares = (
            np.array([listed[:, k] / listed[:, 0], drawn[:, k] / drawn[:, 0]]) for k in (1, 2)
        )
        error = np.sqrt(np.abs(squares - means**2).max(axis=0) / drawn[:, 0])
        slack = _COST_TOLERANCE * np.abs(means[:, -1]).max() + 1e-7 * np.abs(means[0])
        return np.abs(means[0] - means[1]) > _ERRORS * error + slack


def _disagree(post: Floats, how: str) -> InputError:
    return InputError(f"model: step() and outcomes() disagree. From {shown(post)}, {how}")


def _draw(data: kernels.Expected, post: Floats, draws: int, number: int) -> _Tally:
    listed, state = data.listed, np.zeros(data.listed.states.shape[1])
    drawn, rng = np.zeros((len(listed.costs), 3)), Stream(state=stream_key(0, "agreement", number))
    try:
        found = kernels.count_draws(data, post.copy(), rng, state, draws, drawn)
    except Exception as error:
        raise InputError(f"model: from {shown(post)}, {named(error)}") from None
    if not found:
        raise _disagree(post, f"step() ended the episode or reached {shown(state)}, unlisted")
    groups, count = np.zeros(listed.count, np.int64), listed.count
    kernels.group_outcomes(listed, groups)
    terms = listed.probabilities[:count] * listed.costs[:count] ** np.arange(3)[:, None]
    moments = np.array([np.bincount(groups, each, count) for each in terms], float).T
    return _Tally(moments, drawn[:count], listed.states[:count].copy())


def require_agreement(model: ModelBase, posts: Floats2) -> None:
    """Tests some of the post-decision states, those at the edges first."""
    data = expected_step(model, model.dynamics())
    edges = np.column_stack([posts.argmax(axis=0), posts.argmin(axis=0)]).ravel()[
        : _MOST_POSTS // 2
    ]
    spread = np.linspace(0, len(posts) - 1, _MOST_POSTS - len(edges), dtype=int)
    chosen = np.unique(posts[np.append(edges, spread)], axis=0)
    outcomes = len(_draw(data, chosen[0], 0, 0).listed)
    chosen = chosen[:: int(len(chosen) * outcomes**2 / _COMPARISONS) + 1]
    draws = int(min(_DRAWS, _COMPARISONS / outcomes) / len(chosen)) + 1
    statistic, freedom, second_looks = 0.0, 0, 0
    for number, post in enumerate(chosen):
        tally = _draw(data, post, draws, number)
        chances, counts = np.minimum(tally.listed[:, 0], 1), tally.drawn[:, 0].astype(int)
        tails = np.minimum(bdtr(counts, draws, chances), bdtrc(counts - 1, draws, chances))
        if tails[at := int(np.argmin(tails))] < _CHANCE:
            raise _disagree(
                post,
                f"step() gave {shown(tally.states[at])} in {counts[at] / draws:.2%} of {draws:,} "
                f"draws, and its listed probability is {chances[at]:.2%}",
            )
        usual = draws * chances >= 50
        statistic += np.sum((counts - draws * chances)[usual] ** 2 / (draws * chances[usual]))
        freedom += int(usual.sum()) - int(counts[usual].sum() == draws)
        differ = tally.costs_differ(1)
        if differ[:-1].any() and (differ[-1] or second_looks < _MOST_SECOND_LOOKS):
            second_looks += 1
            tally = _draw(
                data, post, int(min(_SECOND_DRAWS, _COMPARISONS / outcomes)), number + 1000
            )
            differ = tally.costs_differ(_WELL_SEEN)
            if differ[-1] and differ[:-1].any():
                mean = tally.drawn[:, 1].sum() / tally.drawn[:, 0].sum()
                raise _disagree(
                    post, f"step() costs {mean:.6g} on average, not {tally.listed[:, 1].sum():.6g}"
                )
    if freedom > 0 and chdtrc(freedom, statistic) < _CHANCE:
        raise _disagree(
            chosen[0], "among others, step() does not draw with the listed probabilities"
        )
