import copy
import itertools
import pickle
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from test_tetris import DT10, moves, play

import fastndp
from fastndp import InputError, LostSales, Machines, Retailer, Tetris, gym

IDS = [f"fastndp/{name}-v0" for name in ("Retailer", "LostSales", "Machines", "Tetris")]
TIGHT = {"stores": 2, "production_capacity": 5, "warehouse_capacity": 8, "store_capacity": 4}


def walk(env, steps, masked=False):
    """Yields the observation, mask and random action before each step, and what it returned."""
    env.action_space.seed(0)
    seen, info = env.reset(seed=0)
    for _ in range(steps):
        action = env.action_space.sample(info["action_mask"] if masked else None)
        result = env.step(action)
        yield seen, info["action_mask"], action, result
        seen, info = env.reset() if result[2] else (result[0], result[4])


@pytest.mark.parametrize("name", IDS)
def test_gymnasiums_checker_has_no_complaint(name):
    registered = gymnasium.make(name).unwrapped
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(registered)
        check_env(gym.make(registered.model))
    assert all(result[0] in registered.observation_space for *_, result in walk(registered, 200))


@pytest.mark.parametrize(
    ("model", "levels"),
    [(Retailer(), [250, 22]), (LostSales(), [27]), (Machines(machines=3), [1, 1, 2])],
)
def test_a_policy_costs_what_it_does_in_the_engine(model, levels):
    env, policy = gym.make(model, horizon=300), fastndp.baseline(model, levels)
    means = []
    for seed in range(40):
        seen, rewards, truncated = env.reset(seed=seed)[0], [], False
        while not truncated:
            seen, reward, ended, truncated, info = env.step(policy(seen))
            assert info["feasible"] and not ended
            rewards.append(reward)
        assert len(rewards) == 300
        means.append(-np.mean(rewards[50:]))
    expected = fastndp.evaluate(model, policy, paths=10, threads=1).mean
    assert abs(np.mean(means) - expected) < 4 * np.std(means) / np.sqrt(40) < 0.15 * expected


def test_tetris_follows_the_twin_whatever_the_action():
    for seen, mask, (turn, column), result in walk(gym.make(Tetris(width=4, height=6)), 600):
        listed = moves(seen[-1], 4)
        assert [tuple(move) for move in np.argwhere(mask)] == listed
        assert result[4]["feasible"] == ((turn, column) in listed)
        turn %= listed[-1][0] + 1
        column = min(column, max(x for r, x in listed if r == turn))
        expected = play(seen[:-1].reshape(6, 4) == 1, seen[-1], turn, column)
        assert result[2] == (expected is None)
        assert result[1] == (expected[1] if expected else 0)
        assert (result[0][:-1] == (expected[0].ravel() if expected else seen[:-1])).all()


def test_a_tetris_policy_plays_there():
    env, policy = (
        gymnasium.make("fastndp/Tetris-v0", height=20),
        Tetris(height=20).weighted_policy(DT10),
    )
    seen, lines = env.reset(seed=1)[0], 0
    for _ in range(200):
        seen, reward, *_ = env.step(policy(seen))
        lines += reward
    assert 10 * lines + seen[:-1].sum() == 800 and lines > 70


def test_orders_are_cut_to_the_position_limit():
    model = LostSales(lead_time=2)
    for seen, mask, order, result in walk(gym.make(model), 100):
        room = model.position_limit - seen.sum()
        assert np.flatnonzero(mask).tolist() == list(range(room + 1))
        assert result[0][-1] == min(order, room) and result[4]["feasible"] == (order <= room)


@pytest.mark.parametrize("delay", [0, 1, 2])
def test_the_retailers_masks_hold_the_numbers_of_feasible_actions(delay):
    model = Retailer(**TIGHT, warehouse_delay=delay, store_delay=delay, demand_mean=0, demand_std=2)
    env = gym.make(model)
    every = np.array(list(itertools.product(*map(range, env.action_space.nvec))))
    for seen, masks, action, result in walk(env, 200):
        totals, shipped = seen.reshape(3, -1).sum(axis=1), every[:, 1:].sum(axis=1)
        feasible = every[
            (shipped <= seen[0])
            & (totals[0] - shipped + every[:, 0] <= 8)
            & (totals[1:] + every[:, 1:] <= 4).all(axis=1)
        ]
        assert [set(np.flatnonzero(mask)) for mask in masks] == list(map(set, feasible.T))
        assert result[4]["feasible"] == (action.tolist() in feasible.tolist())
        model.translation().states(result[0][None].astype(float))
        if delay == 2:  # what was sent is then one slot from the end, untouched by demand
            first = min(action[1], 4 - totals[1], seen[0])
            second = min(action[2], 4 - totals[2], seen[0] - first)
            order = min(action[0], 8 - totals[0] + first + second)
            assert result[0][1::3].tolist() == [order, first, second]


def test_machines_that_may_not_work_stay_idle():
    def allowed(state, flags):
        stock, up = state[:3], state[3:]
        left = stock + flags - np.append(flags[1:], 0)
        return (flags <= up).all() and (flags[1:] <= stock[:2]).all() and (left <= 2).all()

    every = np.array(list(itertools.product([0, 1], repeat=3)))
    for seen, mask, action, result in walk(gym.make(Machines(machines=3)), 200):
        assert mask.ravel().tolist() == [allowed(seen, flags) for flags in every]
        assert result[4]["feasible"] == mask[tuple(action)]
        done = max((f for f in every if (f <= action).all() and allowed(seen, f)), key=sum)
        assert (result[0][:2] == seen[:2] + done[:2] - done[1:]).all()


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("model", [Tetris(), Machines(), LostSales()])
def test_masked_samples_are_feasible(model, flat):
    env = gym.make(model, flat=flat)
    assert all(result[4]["feasible"] for *_, result in walk(env, 200, masked=True))


def test_action_masks_is_one_row():
    for flat, size in ((False, 14), (True, 40)):
        env = gym.make(Tetris(), flat=flat)
        mask = env.reset(seed=0)[1]["action_mask"]
        assert env.action_masks().shape == (size,)
        assert (env.action_masks() == (mask if flat else np.append(mask.any(1), mask.any(0)))).all()


def test_a_users_model_takes_its_labels_or_else_places():
    def start(p, rng, state):
        state[0] = 5.0

    def candidates(p, state, menu):
        for taken in range(1, min(int(state[0]), 3) + 1):
            menu.add(taken, 10.0 * taken)[0] = state[0] - taken

    def step(p, post, rng, state):
        state[0] = post[0]
        return 1.0, post[0] == 0

    model = fastndp.Model(
        start=start, candidates=candidates, step=step, state_size=1, max_candidates=3, episodic=True
    )
    env = gym.make(model)
    assert env.reset()[1]["action_mask"].tolist() == [0, 1, 1, 1]
    seen, reward, *_ = env.step(2)
    assert (seen[0], reward) == (3, -21)
    env = gym.make(model, actions="place")
    assert env.reset()[1]["action_mask"].tolist() == [1, 1, 1]
    seen, reward, ended, _, info = env.step(2)
    assert (seen[0], reward, ended, info["action_mask"].tolist()) == (2, -31, False, [1, 1, 0])
    seen, reward, ended, _, info = env.step(2)
    assert (seen[0], reward, ended, info["feasible"]) == (0, -21, True, False)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*infinity")
        check_env(env)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_alike_and_apart(clone):
    env = gym.make(Retailer())
    list(walk(env, 10))
    twin, action = clone(env), [50] + [5] * 10
    ahead = [env.step(action)[1] for _ in range(5)]
    assert [twin.step(action)[1] for _ in range(5)] == ahead and len(set(ahead)) > 1


def test_vector_environments_run():
    envs = gymnasium.make_vec("fastndp/Tetris-v0", 3, height=6)
    envs.reset(seed=1)
    for _ in range(30):
        info = envs.step(envs.action_space.sample())[4]
    assert info["action_mask"].shape == (3, 4, 10)


def test_a_render_mode_is_taken_and_a_long_time_limit_heeded():
    env = gymnasium.make("fastndp/LostSales-v0", max_episode_steps=1500)
    env.reset(seed=0)
    assert [env.step(5)[3] for _ in range(1500)].index(True) == 1499
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*render_mode")
        gymnasium.make("fastndp/LostSales-v0", render_mode="rgb_array").reset()


def test_bad_input_is_refused():
    env = gym.make(Tetris())
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([0, 0])
    env.reset()
    for action in ([4, 0], [0, -1], [0, 0.5], [np.nan, 0], 1, [0, 0, 0], "left", None):
        with pytest.raises(InputError, match="action"):
            env.step(action)
    with pytest.raises(InputError, match="flat"):
        gym.make(Retailer(), flat=True)
    with pytest.raises(InputError, match="lower its capacities"):
        gym.make(Retailer(store_capacity=10**9))
    with pytest.raises(InputError, match="did you mean 'height'"):
        gymnasium.make("fastndp/Tetris-v0", heigth=8)


@pytest.mark.parametrize(("name", "actions"), [("perishable", 11), ("mountain-car", 3)])
def test_a_benchmarks_space_holds_its_actions_alone(name, actions):
    env = gym.make(fastndp.benchmark(name))
    assert env.action_space.n == actions and env.reset()[1]["action_mask"].all()
