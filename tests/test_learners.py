import naive
import numpy as np
import problems
import pytest
from helpers import before_learning, quick

import fastndp
from fastndp.core.simulation import run_to
from fastndp.methods.learners import lspe_inverse
from fastndp.values.features.base import encode_rows
from fastndp_kernels.engine.interfaces import Transition
from fastndp_kernels.lowlevel.structs import run_closure

PAPER = {"baseline": {"search": "pattern", "steps": 5000}, "validation": {"every": 0}}
EVALUATION = {
    "features": {"kind": "custom", "on": "phi", "constant": False},
    "pilot": {"transitions": 100, "fit": "none"},
    "evaluation": {"paths": 2, "steps": 20},
}
LEARNERS = {
    "td": {"kind": "td", "step": {"start": 0.1, "scale": 300}},
    "lstd": {"kind": "lstd"},
    "lspe": {"kind": "lspe"},
    "block-lspe": {"kind": "block-lspe", "fading": 0},
}


def test_the_loop_follows_section_2_4():
    learning = before_learning("paper", PAPER, log_rows=2000)
    job, first = learning.training, learning.weights
    run_to(learning.sim, 2000)
    fitted = job.record.features[0]
    posts, weights = naive.paper_loop(
        job.model, fitted["centres"], fitted["width"], first, learning.sim.key, 2000
    )
    assert (learning.sim.log.posts == posts).all()
    assert np.abs(learning.weights - weights).max() < 1e-8 * np.abs(weights).max()
    assert np.abs(first - weights).max() > 1e-3 * np.abs(weights).max()


def test_the_inverse_stays_true_over_the_papers_run():
    rows = 100_000
    learning = before_learning("paper", PAPER, log_rows=rows)
    sim, gram = learning.sim, np.eye(64) / 10
    for end in range(rows, 1_500_001, rows):
        sim.log.count = 0
        run_to(sim, end)
        phi = np.insert(
            encode_rows(learning.training.value.term.encode, sim.log.posts, 63), 0, 1, axis=1
        )
        gram += phi.T @ phi
    gram -= np.outer(phi[-1], phi[-1])  # the last state's transition is not finished
    kept, direct = lspe_inverse(learning.learner.update.data, 64), np.linalg.inv(gram)
    assert np.linalg.norm(kept - direct) < 1e-6 * np.linalg.norm(direct)
    assert (kept == kept.T).all() and np.linalg.eigvalsh(kept).min() > 0


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("fading", [0, 2])
def test_block_lspe_follows_its_twin(fading, sparse):
    moves, costs, phi = problems.random_chain(0, 150, 5)
    phi = np.eye(150) + np.eye(150, k=7) if sparse else phi
    learner = {"block": 150, "fading": fading, "ridge": 0.5, "trace_decay": 0.7, "discount": 0.9}
    learning = before_learning(
        problems.chain(moves, costs, phi), {**EVALUATION, "learner": learner}, log_rows=601
    )
    run_to(learning.sim, 601)
    log = learning.sim.log
    phis = phi[log.posts[:, 0].astype(int)]
    expected = naive.block_lspe(phis, log.costs, 0.9, 0.7, 150, fading, 0.5, np.zeros(phi.shape[1]))
    np.testing.assert_allclose(learning.weights, expected, atol=1e-8)


def test_td_with_no_trace_is_td_0():
    moves, costs, phi = problems.random_chain(1)
    learner = {"kind": "td", "trace_decay": 0, "step": {"start": 0.2, "end": 0.01, "scale": 50}}
    learning = before_learning(
        problems.chain(moves, costs, phi), {**EVALUATION, "learner": learner}, log_rows=200
    )
    run_to(learning.sim, 200)
    phis, weights = phi[learning.sim.log.posts[:, 0].astype(int)], np.zeros(3)
    for t, cost in enumerate(learning.sim.log.costs[:-1]):
        step = 0.01 + 0.19 / (1 + t / 50)
        weights += step * (cost + (0.99 * phis[t + 1] - phis[t]) @ weights) * phis[t]
    np.testing.assert_allclose(learning.weights, weights)


def test_returns_are_least_squares_on_m_step_costs():
    moves, costs, phi = problems.random_chain(2)
    model = problems.chain(moves, costs, phi)
    settings = {**EVALUATION, "learner": {"kind": "returns", "horizon": 7, "discount": 0.8}}
    learning = before_learning(model, settings, log_rows=401)
    run_to(learning.sim, 401)
    log = learning.sim.log
    returns = np.correlate(log.costs[:400], 0.8 ** np.arange(7))
    expected = np.linalg.lstsq(phi[log.posts[: len(returns), 0].astype(int)], returns)[0]
    run = fastndp.train(model, transitions=401, **settings)
    np.testing.assert_allclose(run.weights, expected, atol=1e-6)


@pytest.mark.parametrize("learner", [*LEARNERS.values(), {"kind": "returns"}])
def test_boyans_weights(learner):
    run = fastndp.train(problems.boyan(), transitions=400_000, learner=learner, **EVALUATION)
    np.testing.assert_allclose(run.weights, [24, 16, 8, 0], atol=0.15)
    assert run.value([12]) == pytest.approx(24, abs=0.15)


@pytest.mark.parametrize("trace_decay", [0, 0.5, 0.9])
@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("seed", [3, 4])
def test_the_projected_fixed_point(seed, learner, trace_decay):
    moves, costs, phi = problems.random_chain(seed)
    visits = np.linalg.matrix_power(moves, 500)[0]
    ahead = phi.T * visits @ np.linalg.inv(np.eye(8) - 0.9 * trace_decay * moves)
    exact = np.linalg.solve(ahead @ (phi - 0.9 * moves @ phi), ahead @ costs)
    settings = {**LEARNERS[learner], "trace_decay": trace_decay, "discount": 0.9}
    model = problems.chain(moves, costs, phi)
    run = fastndp.train(model, transitions=2_000_000, learner=settings, **EVALUATION)
    np.testing.assert_allclose(run.weights, exact, atol=0.03)


@pytest.mark.parametrize("learner", ["td", "lstd", "lspe", "block-lspe"])
@pytest.mark.parametrize(
    "control", [{"kind": "optimistic"}, {"every": 100}, {"kind": "approximate", "every": 20_000}]
)
def test_a_table_finds_the_chain_walks_optimum(control, learner):
    run = fastndp.train(
        problems.chain_walk(),
        **quick(
            transitions=200_000,
            features="table",
            learner={"kind": learner, "discount": 0.9},
            control=control,
            exploration={"kind": "epsilon", "epsilon": 0.3, "targets": "greedy"},
            pilot={"fit": "none"},
            validation={"every": 0},
            search={"generations": 0},
        ),
    )
    assert run.policy([[1], [2], [3], [4]]).tolist() == [1, 1, -1, -1]
    best = run.value([[1, 1], [2, 1], [3, -1], [4, -1]])
    np.testing.assert_allclose([0, 1, 1, 0] - best, [8.1, 9.1, 9.1, 8.1], atol=0.15)


def test_a_given_policy_is_evaluated():
    model = fastndp.LostSales(lead_time=1, demand_mean=2)
    policy, learner = fastndp.baseline(model, [3]), {"kind": "lstd", "discount": 0.9}
    settings = quick(transitions=400_000, features="table", control="fixed", learner=learner)
    run = fastndp.train(model, policy=policy, **{**settings, "search": {}})
    assert run.value([0, 3]) == pytest.approx(fastndp.exact_cost(model, policy, 0.9), rel=0.01)


def test_a_trace_outlasts_forgetting():
    learner = before_learning("paper", PAPER).learner
    data, rows = learner.update.data, np.eye(64)
    for at in range(8):
        if at == 7:
            run_closure(learner.catch_up, True)
        step = Transition(phi=rows[at], phi_next=rows[at + 1], discount=0.99, first=not at)
        run_closure(learner.update, step)
    assert data.traces[0, :8] == pytest.approx(data.decay ** np.arange(7, -1, -1))
