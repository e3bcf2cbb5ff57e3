import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import deepsym
from deepsym.storage.overwriting import has_renamed_predicates


@pytest.fixture
def stub_learning(monkeypatch, blocks_model):
    """The guard runs before and after learning, and does not depend on what is learned."""
    monkeypatch.setattr(
        deepsym, "learn", lambda logs, seed, update, **options: update or blocks_model
    )


def test_a_rename_of_any_predicate_is_detected(blocks_model):
    stored_model = deepsym.load(Path(__file__).parents[1] / "stored/format-1/model")
    for model in (blocks_model, stored_model):
        assert not has_renamed_predicates(model.symbolic_model)
        for predicate in model.rules.predicates:
            renamed_model = model.rename({predicate.name: "high-friction"})
            assert has_renamed_predicates(renamed_model.symbolic_model), predicate


@pytest.mark.usefixtures("stub_learning")
def test_learn_replaces_renames_only_with_force(run_cli, on_predicate, blocks_model):
    run_cli("learn", "log.csv")
    run_cli("rename", "model", f"{on_predicate}=on")
    shutil.copytree("model", "copy")
    blocks_model.save("other")
    assert "renamed symbols" in run_cli("learn", "log.csv", status=1).stderr
    assert "--force" in run_cli("learn", "log.csv", "--update", "other", status=1).stderr
    run_cli("learn", "log.csv", "--update", "model")
    run_cli("learn", "log.csv", "--update", "copy")
    assert "on" in deepsym.load("model").rules.get_predicate_names("fluent")
    run_cli("learn", "log.csv", "--force")
    assert deepsym.load("model").rules == blocks_model.rules


@pytest.mark.usefixtures("stub_learning")
def test_learn_replaces_updates_only_with_force(run_cli, blocks_model):
    symbolic_model = replace(
        blocks_model.symbolic_model, batch_ends=(1, len(blocks_model.log.names))
    )
    deepsym.Model(
        {"knowledge": symbolic_model, "monitor": blocks_model.monitor, "memory": blocks_model.log}
    ).save("model")
    assert "1 update(s)" in run_cli("learn", "log.csv", status=1).stderr


def test_a_rename_during_learning_is_not_overwritten(
    run_cli, on_predicate, blocks_model, monkeypatch
):
    def rename_during_learning(*arguments, **options):
        blocks_model.rename({on_predicate: "on"}).save("model")
        return blocks_model

    monkeypatch.setattr(deepsym, "learn", rename_during_learning)
    assert "renamed symbols" in run_cli("learn", "log.csv", "--update", "model", status=1).stderr


def test_rename_into_another_model_keeps_its_renames(run_cli, on_predicate):
    run_cli("rename", "model", f"{on_predicate}=on", "-o", "renamed")
    run_cli("rename", "model", f"{on_predicate}=on", "-o", "renamed")
    assert (
        "--force"
        in run_cli("rename", "model", f"{on_predicate}=atop", "-o", "renamed", status=1).stderr
    )
    run_cli("rename", "model", f"{on_predicate}=atop", "-o", "renamed", "--force")
