import json
from pathlib import Path

import pytest

import deepsym
from deepsym import DeepsymError


def block(x, top="flat", z=0.025):
    return {"x": x, "y": 0.5, "z": z, "height": 0.05, "top": top, "shade": 0.5}


SCENE = {"a": block(0.1), "b": block(0.4), "c": block(0.7, "round")}
STACKED = {"a": block(0.4, z=0.075), "b": block(0.4)}


@pytest.fixture
def directory(blocks_model, tmp_path):
    blocks_model.save(tmp_path / "model")
    return tmp_path / "model"


def test_a_scene_and_a_formula_ask_for_the_same_plan(blocks_model):
    positions = {name: {axis: thing[axis] for axis in "xyz"} for name, thing in STACKED.items()}
    plans = [blocks_model.plan(SCENE, goal) for goal in (STACKED, positions, "(above-by-put a b)")]
    assert {plan.actions for plan in plans} == {(("put", "a", "b"),)}
    assert plans[0].probability == pytest.approx(0.9, abs=0.04)


def test_what_the_rules_never_bring_about_is_impossible(blocks_model):
    plan = blocks_model.plan(SCENE, "(above-by-put a c)")
    assert (plan.status, plan.actions) == ("impossible", ())


def test_a_goal_scene_with_an_object_in_mid_air_is_not_read_as_reached(blocks_model):
    plan = blocks_model.plan(SCENE, {**SCENE, "a": block(0.1, z=0.3)})
    assert plan.status == "unknown"
    assert "the position of a" in plan.reason
    assert "no skill sets" in blocks_model.plan(SCENE, {**SCENE, "a": block(0.9)}).reason


def test_predictions_sum_to_one(blocks_model):
    outcomes = blocks_model.predict(SCENE, "(put a b)")
    assert sum(item.probability for item in outcomes) == pytest.approx(1)
    assert outcomes[0].scene["a"]["z"] == pytest.approx(0.075, abs=0.001)


def test_new_names_carry_into_goals_pddl_and_the_directory(blocks_model, tmp_path):
    blocks_model.rename({"above-by-put": "on"}).save(tmp_path / "model")
    model = deepsym.load(tmp_path / "model")
    assert {("on", "a", "b"), ("something-on", "b")} <= model.symbols(STACKED)
    assert "(on ?a ?b)" in model.domain("pddl")
    with pytest.raises(DeepsymError, match="above-by-put"):
        model.plan(SCENE, "(above-by-put a b)")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.rename({"under": "x"}), "no symbol 'under'.*above-by-put"),
        (lambda model: model.rename({"above-by-put": "top-round"}), "two symbols"),
        (lambda model: model.rename({"above-by-put": "on(x)"}), "cannot name a symbol"),
        (lambda model: model.predict(SCENE, "throw(a)"), "no skill 'throw'.*put, take"),
        (lambda model: model.predict(SCENE, "put(a)"), "needs 2"),
        (lambda model: model.predict(SCENE, "put(a, z)"), "'z'.*a, b, c"),
        (lambda model: model.predict(SCENE, "put(a, a)"), "twice"),
        (lambda model: model.plan(SCENE, {"z": block(0)}), "'z'.*a, b, c"),
        (lambda model: model.plan(SCENE, {"a": {}}), "decides nothing"),
        (lambda model: model.symbols({"a": {"x": 0, "y": 0, "z": 0}}), "lack 'height'"),
        (lambda model: model.symbols({"a": {**block(0), "height": "tall"}}), "'height' is text"),
        (lambda model: model.symbols({"a": {**block(0), "z": None}}), "lack 'z'"),
    ],
)
def test_a_mistake_is_named_with_the_choices(blocks_model, call, message):
    with pytest.raises(DeepsymError, match=message):
        call(blocks_model)


def test_objects_unlike_any_in_the_log_are_reported(blocks_model, caplog):
    scene = {**SCENE, "d": {**block(0.9), "height": 0.4}, "e": block(0.25, "pointed")}
    assert blocks_model.unfamiliar(SCENE) == {}
    assert sorted(blocks_model.unfamiliar(scene)) == ["d", "e"]
    blocks_model.plan(scene, STACKED)
    assert "its height is far outside" in caplog.text


def test_a_saved_model_opens_whole(blocks_model, directory):
    loaded = deepsym.load(directory)
    assert (loaded.rules, loaded.summary, loaded.log) == (
        blocks_model.rules,
        blocks_model.summary,
        blocks_model.log,
    )
    assert {item.suffix for item in directory.iterdir()} == {".json", ".safetensors"}


def test_saving_over_a_model_keeps_the_users_own_files(directory):
    (directory / "notes.txt").write_text("mine")
    deepsym.load(directory).save(directory)
    assert (directory / "notes.txt").read_text() == "mine"
    assert deepsym.load(directory).symbols(STACKED)


def test_a_directory_that_is_no_model_is_never_replaced(blocks_model, tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(DeepsymError, match="is not a model"):
        blocks_model.save(tmp_path)
    with pytest.raises(DeepsymError, match="not a model directory"):
        deepsym.load(tmp_path)
    assert [item.name for item in tmp_path.iterdir()] == ["thesis.tex"]


@pytest.mark.parametrize(
    "name", ["model.json", "knowledge.json", "knowledge.safetensors", "memory.safetensors"]
)
def test_a_damaged_file_is_named(directory, name):
    (directory / name).write_bytes((directory / name).read_bytes()[:-9])
    with pytest.raises(DeepsymError, match=f"damaged at .*{name}"):
        deepsym.load(directory)


def test_a_newer_format_is_refused_and_kept(blocks_model, directory):
    (directory / "model.json").write_text(json.dumps({"deepsym model format": 99}))
    with pytest.raises(DeepsymError, match=r"format 99.*Upgrade"):
        deepsym.load(directory)
    with pytest.raises(DeepsymError, match="can replace"):
        blocks_model.save(directory)


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("stored/format-*")), ids=lambda path: path.name
)
def test_every_released_format_still_opens(stored, tmp_path):
    deepsym.load(stored / "model").save(tmp_path / "again")
    model = deepsym.load(tmp_path / "again")
    assert model.log == deepsym.read_log(stored / "log.parquet")
    scene = model.log.get_scene(0)
    assert sorted(map(list, model.symbols(scene))) == json.loads(
        (stored / "symbols.json").read_text()
    )
    assert not model.check(scene, model.log.actions[0], model.log.get_scene(1)).alarm
