"""Choose the policy to return, on random numbers that nothing else has used."""

from dataclasses import replace

from fastndp.core.policy import Policy
from fastndp.core.sampling import Sampler
from fastndp.core.splitting import Splitter
from fastndp.core.timescale import timescale_of
from fastndp.training.state import Training

_PATHS = 4  # times those of a check, in the first round
_SPLIT_STEPS = 10  # times those of a policy in the search


def _winner(training: Training, samplers: dict[str, Sampler]) -> str:
    """A winner that is slower than its race allowed for runs again. One that never settles, or
    never finishes, is out."""
    timescale = training.record.timescale or 0
    while len(names := list(samplers)) > 1:
        window = training.check_window(timescale)
        paths, like = _PATHS * training.settings.validation.paths, samplers[names[0]].policy
        race = training.race("selection", paths, window, like)
        unless_beaten = "kept" if training.settings.neural else None
        holder = "baseline" if "baseline" in names else unless_beaten
        race = replace(race, incumbent=names.index(holder) if holder in names else None)
        winner = names[race.winner([(each, each.policy.parameters) for each in samplers.values()])]
        needed = timescale_of(training.model, samplers[winner].policy)
        if needed is None:
            del samplers[winner]
        elif training.model.episodic or needed <= max(2 * timescale, window.warmup):
            return winner
        else:
            timescale = needed
    return names[0]


def _split_cost(training: Training, policy: Policy) -> float:
    search, weights = training.settings.search, policy.parameters
    key, steps = training.key("selection"), _SPLIT_STEPS * search.paths * search.steps
    return float(Splitter(training.model, policy).means(key, steps, weights[None], weights)[0])


def select(training: Training) -> None:
    record, validation = training.record, training.settings.validation
    weights = {"kept": record.kept_weights}
    if record.searched_weights is not None:
        weights = {**(weights if validation.keep_best else {}), "searched": record.searched_weights}
    policies = {name: training.greedy(each) for name, each in weights.items()}
    if "searched" in policies and training.settings.search.splitting:
        chosen = winner = min(policies, key=lambda name: _split_cost(training, policies[name]))
    else:
        chosen = winner = _winner(training, {n: training.sampler(p) for n, p in policies.items()})
    if validation.fall_back and training.baseline:
        # On the model's own costs: a feature map's step may only approximate them.
        rivals = {chosen: policies[chosen], "baseline": training.baseline}
        samplers = {n: training.judge(p, record.kept_weights) for n, p in rivals.items()}
        winner = _winner(training, samplers)
    record.final_weights, record.searched_kept = weights[chosen], chosen == "searched"
    record.returned = "baseline" if winner == "baseline" else "learned"


def final_policy(training: Training) -> Policy:
    rollout, baseline, seed = training.settings.rollout, training.baseline, training.settings.seed
    on_baseline = bool(rollout.horizon) and rollout.base == "baseline"
    if baseline and (on_baseline or training.record.returned == "baseline"):
        policy = baseline
    else:
        policy = training.greedy(training.record.final_weights)
    return rollout.build(training.model, policy, seed) if rollout.horizon else policy
