import re

import numpy as np
import pytest
from helpers import ROOT

import fastndp
from fastndp.models import PRESETS
from fastndp.runs.execution import plan
from fastndp.settings.merging import merge
from fastndp.settings.targets import parse_assignments, read_target
from fastndp.settings.template import commented

FILE = 'transitions = 1_500_000\n[model]\nname = "lost-sales"  # café\nlead_time = 3\n'


def resolved(target, *assignments):
    description = plan(target, parse_assignments(assignments)).description
    return description["model"], description["settings"]


@pytest.mark.parametrize(
    ("assignment", "words"),
    [
        ("model.store=3", "model: unknown key 'store'; did you mean 'stores'?"),
        ("transition=3", "did you mean 'transitions'?"),
        (
            "learner.trace_decai=1",
            "learner: unknown key 'trace_decai'; did you mean 'trace_decay'?",
        ),
        ("learner.kind=lsdt", "did you mean 'lstd'?"),
        ("model.name=retailor", "did you mean 'retailer'?"),
        ("model.stores=0", "model.stores: should be greater"),
        ("model.stores=2.5", "model.stores"),
        ("model.stores=1e9", "model.stores: should be less"),
        ("model.shortage_cost=nan", "model.shortage_cost: should be a finite"),
        ("model.shortage_cost=-1", "model.shortage_cost"),
        ("model.wait_probability=1.2", "model.wait_probability"),
        ("model.demand_mean=5,5", "model.demand_mean"),
        ("model.store_levels=[]", "model.store_levels"),
        ("transitions=1.55e1", "transitions"),
        ("transitions=inf", "transitions"),
        ("seed=-1", "seed"),
        ("learner.discount=1", "learner.discount: must be below 1"),
        ("learner.step=-1", "learner.step"),
        ("learner.step.start=x", "learner.step.start"),
        ("learner=3", "learner: unknown kind"),
        ("validation=3", "validation"),
        ("features={kind='rbf',gaussians=5000}", "the limit is 4,096"),
        ("features={kind='rbf',at=[[1,2]]}", "features.at"),
        ("features={kind='linear',on='total'}", "did you mean 'totals'?"),
        ("exploration={kind='epsilon',epsilon=2}", "exploration.epsilon: should be at most 1"),
        ("pilot.transitions=1e9", "pilot.transitions"),
        ("rollout.horizon=1e6", "the limit is"),
        ("seed", "KEY=VALUE"),
    ],
)
def test_bad_settings_are_refused_by_name(assignment, words):
    with pytest.raises(fastndp.InputError, match=re.escape(words)):
        resolved("retailer", assignment)


@pytest.mark.parametrize("keys", [{"stores": True}, {"stors": 3}, {"demand_std": float("nan")}])
def test_python_keywords_meet_the_same_validator(keys):
    with pytest.raises(fastndp.InputError, match=next(iter(keys))):
        fastndp.Retailer(**keys)


@pytest.mark.parametrize("text", ["1500000", "1_500_000", "1.5e6", " 1.5E6 ", "1500000.0"])
def test_ways_to_write_a_count(text):
    assert resolved("lost-sales", f"transitions={text}")[1]["transitions"] == 1_500_000


def test_bare_words_and_fractions_in_set():
    model, _ = resolved("lost-sales", "model.demand=geometric", "model.demand_mean=.5")
    assert (model["demand"], model["demand_mean"]) == ("geometric", 0.5)


@pytest.mark.parametrize(
    "content",
    [
        FILE.encode(),
        FILE.replace("\n", "\r\n").encode("utf-8-sig"),
        FILE.replace("1_500_000", "1.5e6").encode(),
        b'preset = "lost-sales"\ntransitions = 1500000\nmodel.lead_time = 3',
    ],
)
def test_files_as_people_save_them(content, tmp_path):
    path = tmp_path / "mes réglages.toml"
    path.write_bytes(content)
    assert resolved(path) == resolved("lost-sales", "transitions=1500000", "model.lead_time=3")


@pytest.mark.parametrize(
    ("content", "words"),
    [(FILE.encode("utf-16"), "UTF-8"), (b"seed = = 1", "line 1"), (b"", "model.name")],
)
def test_unreadable_files_are_explained(content, words, tmp_path):
    (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(fastndp.InputError, match=words):
        resolved(tmp_path / "a.toml")


@pytest.mark.parametrize("preset", PRESETS)
def test_a_written_preset_reads_back_the_same(preset, tmp_path):
    sites = f"model.sites={ROOT / 'examples' / 'shops' / 'sites.csv'}"
    given = [sites, sites.replace("sites", "sales")] if preset == "network" else []
    text = commented(*read_target(preset, parse_assignments(given)))
    (tmp_path / "a.toml").write_text(text, encoding="utf-8")
    assert resolved(tmp_path / "a.toml") == resolved(preset, *given)
    assert "# Adam's step" in text or "# λ" in text


@pytest.mark.parametrize("kind", ["block-lspe", "lspe", "td", "lstd", "returns"])
def test_the_recipe_and_not_the_learner_decides_what_runs(kind):
    _, full = resolved("lost-sales", f"learner.kind={kind}")
    _, plain = resolved("lost-sales", f"learner.kind={kind}", "recipe=plain")
    for settings, expected in ((full, True), (plain, False)):
        stages = [settings["validation"][key] for key in ("keep_best", "fall_back")]
        stages += [settings["search"]["generations"], settings["control"]["restart_every"]]
        assert list(map(bool, stages)) == [expected] * 4
        assert settings["learner"]["discount"] == 0.999


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("model.demand=Geometric", "model.demand=geometric"),
        ("learner.kind=TD", "learner.kind=td"),
        ("learner=Block_LSPE", "learner=block-lspe"),  # the same kind, so it keeps the defaults
        ("features=RBF", "features=rbf"),
        ("model.name=Lost Sales", "seed=1"),
        ("recipe=Plain", "recipe=plain"),
        ("exploration.targets=TAKEN", "exploration.targets=taken"),
        ("control=Fixed", "recipe=evaluation"),
    ],
)
def test_names_in_any_letter_case(typed, meant):
    assert resolved("Lost-Sales", typed) == resolved("lost-sales", meant)


@pytest.mark.parametrize(
    "seed", [np.int64(2**62 + 1), np.uint64(2**64 - 1), 2**127 + 1, "9007199254740993e1"]
)
def test_large_seeds_keep_every_bit(seed):
    expected = 90071992547409930 if isinstance(seed, str) else int(seed)
    assert plan("lost-sales", {"seed": seed}).settings.seed == expected


def test_numpy_integers_are_good_wherever_ints_are():
    two = np.int32(2)
    model = fastndp.LostSales(lead_time=two)
    options = {"seed": two, "paths": two, "steps": two, "threads": two}
    assert fastndp.evaluate(model, fastndp.baseline(model, [two]), **options).steps == 4
    assert fastndp.simulate(model, lambda state: 1, paths=two, steps=two).costs.shape == (2, 2)


@pytest.mark.parametrize("preset", ["paper", "retailer"])
def test_every_key_is_in_the_manual(preset):
    manual = "".join((ROOT / "docs" / page).read_text() for page in ("settings.md", "models.md"))
    text = commented(*read_target(preset, {}))
    assert not [key for key in re.findall(r"^(\w+) =", text, re.M) if f"`{key}`" not in manual]


def test_a_users_parameters_are_not_taken_for_settings():
    merged = merge({"model": {"kind": 1, "wage": 9}}, {"model": {"kind": 2, "control": "3"}})
    assert merged == {"model": {"kind": 2, "wage": 9, "control": "3"}}
