import numpy as np
import pytest

import deepsym
from affordance.abstraction.displacements import DisplacementModel
from affordance.clustering.step_regression import StepRegression
from affordance.data.log import Episode, Log
from affordance.pipeline import learn_symbolic_model, learn_updated_model
from affordance.predicates.events import fit_displacement_clusters

MEAN_BY_LENGTH = {0.1: [0.04, 0.0], 0.2: [0.12, 0.03], 0.3: [0.07, -0.03]}


def create_scene(length, position):
    return {"tool": {"length": length}, "toy": dict(zip("xy", map(float, position), strict=True))}


def create_draw_log(mean_by_length, episode_count, seed=0):
    """The displacement depends on the tool, and its standard deviation is near its length."""
    rng, episodes = np.random.default_rng(seed), []
    for length in rng.choice(list(mean_by_length), episode_count).tolist():
        start = rng.uniform(0.2, 0.6, 2)
        end = start + rng.normal(mean_by_length[length], [0.04, 0.02])
        episodes.append(
            Episode(
                [create_scene(length, start), create_scene(length, end)], [("draw", "tool", "toy")]
            )
        )
    return Log.of(episodes)


def predict_mean_displacement(model, length):
    outcomes = model.predict(create_scene(length, [0.4, 0.4]), "draw(tool, toy)")
    return sum(
        outcome.probability * (np.array([outcome.scene["toy"][axis] for axis in "xy"]) - 0.4)
        for outcome in outcomes
    )


@pytest.fixture(scope="module")
def draw_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("draw") / "model"
    deepsym.learn(create_draw_log(MEAN_BY_LENGTH, 300)).save(path)
    return deepsym.load(path)


@pytest.mark.parametrize("length", MEAN_BY_LENGTH)
def test_predicted_mean_is_that_of_the_tool(draw_model, length):
    assert predict_mean_displacement(draw_model, length) == pytest.approx(
        MEAN_BY_LENGTH[length], abs=0.01
    )


def test_renaming_keeps_the_predicted_mean(draw_model):
    renamed = draw_model.rename({"plus-x-by-draw": "drawn"})
    assert predict_mean_displacement(renamed, 0.2) == pytest.approx(
        predict_mean_displacement(draw_model, 0.2)
    )


def test_update_refits_the_mean(draw_model):
    log = Log.join([draw_model.log, create_draw_log({0.4: [0.1, 0.05]}, 100, seed=1)])
    symbolic_model = learn_updated_model(draw_model.symbolic_model, log, 0)
    updated = deepsym.Model({"knowledge": symbolic_model, "memory": log})
    assert predict_mean_displacement(updated, 0.4) == pytest.approx([0.1, 0.05], abs=0.012)


def learn_from_displacements(displacements):
    starts = np.random.default_rng(0).uniform(0.2, 0.6, displacements.shape)
    scene_pairs = (
        [create_scene(0.1, start), create_scene(0.1, start + step)]
        for start, step in zip(starts, displacements, strict=True)
    )
    log = Log.of(Episode(scenes, [("draw", "tool", "toy")]) for scenes in scene_pairs)
    return deepsym.Model({"knowledge": learn_symbolic_model(log, 0), "memory": log})


def test_outcome_without_motion_stays_at_rest():
    displacements = np.random.default_rng(1).normal([0.1, 0], 0.005, (120, 2))
    displacements[::4] = 0
    outcomes = learn_from_displacements(displacements).predict(
        create_scene(0.1, [0.4, 0.4]), "draw(tool, toy)"
    )
    assert [
        outcome.scene["toy"] for outcome in outcomes if outcome.known and not outcome.added
    ] == [{"x": 0.4, "y": 0.4}]


def test_displacements_that_are_no_event_count_toward_the_mean():
    displacements = np.random.default_rng(1).normal([0.1, 0], 0.005, (200, 2))
    displacements[::50] = [0.05, 0.9]
    model = learn_from_displacements(displacements)
    outcomes = model.predict(create_scene(0.1, [0.4, 0.4]), "draw(tool, toy)")
    assert [outcome.scene["toy"]["y"] for outcome in outcomes if outcome.added] == pytest.approx(
        [0.4], abs=0.005
    )
    assert predict_mean_displacement(model, 0.1) == pytest.approx(
        displacements.mean(axis=0), abs=0.002
    )


def test_adjustment_stays_within_the_range_of_the_outcome():
    deviation = StepRegression(np.array([0]), np.array([0.5]), np.array([[0.04]]), np.array([0.0]))
    means, bounds = np.array([[0.1], [0.0]]), np.array([[[0.09], [0.0]], [[0.11], [0.0]]])
    model = DisplacementModel(
        "draw-1", 0, "@position", means, bounds, np.array([1.5, 0.0]), deviation
    )
    assert model.predict(np.array([0.0]))[:, 0] == pytest.approx([0.1, 0])
    assert model.predict(np.array([1.0]))[:, 0] == pytest.approx([0.11, 0])


@pytest.mark.parametrize("seed", range(5))
def test_wide_displacement_is_an_event_only_in_the_direction_of_its_mean(seed):
    scatter = np.random.default_rng(seed).normal(0, [0.04, 0.02], (100, 2))
    assert (
        fit_displacement_clusters("shake", ("@position",), (0,), ["x", "y"], scatter, 0.001) is None
    )

    clusters = fit_displacement_clusters(
        "draw", ("@position",), (0,), ["x", "y"], scatter + np.array([0.035, 0]), 0.001
    )
    assert [event.name for event in clusters.events] == ["plus-x-by-draw"]
    assert clusters.classify(np.array([[0.04, 0], [-0.01, 0]])).tolist() == [0, -1]


def test_step_regression_follows_the_relevant_covariate_and_does_not_extrapolate():
    rng = np.random.default_rng(0)
    covariates = rng.uniform(0, 1, (400, 10))
    regression = StepRegression.fit(
        covariates, np.sin(4 * covariates[:, 3:4]) + rng.normal(0, 0.2, (400, 1))
    )
    queries = np.tile(np.array([0.4, 0.8, 1.0, 100.0])[:, None], 10)

    assert set(regression.columns) == {3}
    assert regression.predict(queries)[:, 0] == pytest.approx(np.sin([1.6, 3.2, 4, 4]), abs=0.2)
