"""Models, logs and collections that commit de11230 wrote still give that commit's outputs.

Only the public API is used. `stored/README.md` describes the samples.
"""

import json
import shutil
from pathlib import Path

import pytest

import deepsym
from tests.deepsym.stored import sample_outputs as outputs

STORED_DIRECTORY = Path(__file__).with_name("stored")
SAMPLE_DIRECTORY = STORED_DIRECTORY / "de11230"
REFERENCE_DIRECTORY = SAMPLE_DIRECTORY / "references"
MODEL_DIRECTORIES = {
    "format-1": STORED_DIRECTORY / "format-1" / "model",
    "crates": SAMPLE_DIRECTORY / "models" / "crates",
    "workshop": SAMPLE_DIRECTORY / "models" / "workshop",
}
SCORE_TOLERANCE = 1e-3
"""Relative and absolute, in nats.

The world model runs in float32, whose sums vary between processors.
"""


def read_reference(name):
    return json.loads((REFERENCE_DIRECTORY / name).read_text(encoding="utf-8"))


def approximate(data, tolerance=1e-6):
    """Return `data` with each float, at any depth, replaced by an approximate comparison."""
    if isinstance(data, dict):
        return {key: approximate(value, tolerance) for key, value in data.items()}
    if isinstance(data, list):
        return [approximate(value, tolerance) for value in data]
    return (
        pytest.approx(data, rel=tolerance, abs=tolerance, nan_ok=True)
        if isinstance(data, float)
        else data
    )


def apply_pddl_changes(reference_text, dialect):
    """Return de11230's text with every deliberate change since.

    There is one: `always-true`, which POPF needs.
    """
    if dialect != "strips":
        return reference_text
    last_declaration = "    (different ?a - thing ?b - thing)\n"
    new_declaration = "    ; static: stands for an empty condition\n    (always-true)\n"
    return (
        reference_text.replace(last_declaration, last_declaration + new_declaration)
        .replace(":precondition (and)", ":precondition (and (always-true))")
        .replace("  )\n  (:goal", "    (always-true)\n  )\n  (:goal")
    )


@pytest.fixture(scope="module", params=MODEL_DIRECTORIES)
def sample_name(request):
    return request.param


@pytest.fixture(scope="module", params=["as stored", "saved again"])
def model(request, sample_name, tmp_path_factory):
    stored_model = deepsym.load(MODEL_DIRECTORIES[sample_name])
    if request.param == "as stored":
        return stored_model
    output_directory = tmp_path_factory.mktemp("samples") / sample_name
    stored_model.save(output_directory)
    return deepsym.load(output_directory)


@pytest.fixture
def inputs(sample_name):
    return read_reference(f"{sample_name}/inputs.json")


@pytest.fixture
def expected(sample_name):
    return read_reference(f"{sample_name}/outputs.json")


def test_summary_and_training_log(model, expected):
    assert outputs.describe_summary(model) == approximate(expected["summary"])
    assert outputs.describe_training_log(model) == approximate(expected["log"])


def test_symbols_and_events(model, inputs, expected):
    assert [
        outputs.describe_symbols(model, transition) for transition in inputs["transitions"]
    ] == expected["symbols"]


def test_predictions(model, inputs, expected):
    predictions = [
        outputs.describe_predictions(model, transition) for transition in inputs["transitions"]
    ]
    assert predictions == approximate(expected["predictions"])


def test_monitor_verdicts(model, inputs, expected):
    verdicts = [
        outputs.describe_verdicts(model, transition) for transition in inputs["transitions"]
    ]
    assert verdicts == approximate(expected["verdicts"], SCORE_TOLERANCE)


def test_plans(model, inputs, expected):
    assert [outputs.describe_plan(model, task) for task in inputs["tasks"]] == approximate(
        expected["plans"]
    )


@pytest.mark.parametrize("dialect", outputs.DIALECTS)
def test_pddl(model, sample_name, inputs, dialect):
    for index, task in enumerate(inputs["tasks"][: outputs.PDDL_TASK_COUNT]):
        reference_text = (REFERENCE_DIRECTORY / sample_name / f"task-{index}.{dialect}").read_text(
            encoding="utf-8"
        )
        assert (
            outputs.format_pddl(model, task, dialect)
            == apply_pddl_changes(reference_text, dialect).splitlines()
        )


@pytest.mark.parametrize("file_name", read_reference("logs.json"))
def test_logs(file_name):
    log = deepsym.read_log(SAMPLE_DIRECTORY / "logs" / file_name)
    assert outputs.describe_log(log) == approximate(read_reference("logs.json")[file_name])


def test_steps_of_a_saved_run():
    assert (
        outputs.describe_run_steps(SAMPLE_DIRECTORY / "logs" / "run.jsonl")
        == read_reference("run.json")["steps"]
    )


@pytest.mark.parametrize("file_name", read_reference("collections.json"))
def test_an_interrupted_collection_resumes(file_name, tmp_path):
    reference = read_reference("collections.json")[file_name]
    partial_directory = tmp_path / f"{file_name}.partial"
    shutil.copytree(SAMPLE_DIRECTORY / "collections" / partial_directory.name, partial_directory)
    robot = outputs.Lamps(reference["simulated"])
    log = outputs.collect_lamps(robot, tmp_path / file_name)
    assert robot.execution_count == reference["execution_count"]
    assert outputs.describe_log(log) == reference["log"]
    assert deepsym.read_log(tmp_path / file_name) == log
    assert not partial_directory.exists()
