import numpy as np
import pytest

import deepsym
from affordance.learning.config import DEFAULT_CONFIG, LearningConfig
from affordance.pipeline import learn_symbolic_model
from affordance.predicates.bottleneck.config import BottleneckConfig
from deepsym import DeepsymError, Episode, Log
from tests.support.worlds import Blocks, Kitchen


def transform_log(log, transform_features, transform_name=str):
    """Apply the two functions to each object's features and name."""
    episodes = []
    for episode in log.episodes():
        scenes = [
            {transform_name(name): transform_features(features) for name, features in scene.items()}
            for scene in episode.scenes
        ]
        actions = [(skill, *map(transform_name, objects)) for skill, *objects in episode.actions]
        episodes.append(Episode(scenes, actions))
    return Log.of(episodes)


def summarize_operators(operators):
    return sorted(
        (operator.skill, len(operator.requires), sorted(operator.outcomes.values()))
        for operator in operators
    )


def learn_without_monitor(log, config=DEFAULT_CONFIG):
    return deepsym.Model({"knowledge": learn_symbolic_model(log, 0, config), "memory": log})


def test_same_seed_gives_the_same_saved_model(blocks_log, blocks_model, tmp_path):
    blocks_model.save(tmp_path / "first")
    deepsym.learn(blocks_log).save(tmp_path / "second")
    first_manifest = (tmp_path / "first/model.json").read_text()
    assert (tmp_path / "second/model.json").read_text() == first_manifest


def test_operators_are_invariant_to_units_and_names(blocks_log, blocks_model):
    def convert_to_millimeters(features):
        return {
            **{axis: 1000 * features[axis] + 40 for axis in "xyz"},
            "tall": 1000 * features["height"],
            "cap": features["top"],
            "aa": 255 * features["shade"],
        }

    def rename_object(name):
        return f"Thing {ord('z') - ord(name)}"

    log = transform_log(blocks_log, convert_to_millimeters, rename_object)
    expected = summarize_operators(blocks_model.rules.operators)
    assert summarize_operators(learn_symbolic_model(log, 0).operators) == expected


def test_default_names_are_the_same_for_another_log_and_seed(blocks_model):
    domain = learn_symbolic_model(Blocks.log(seed=1), 1).domain
    names = [predicate.name for predicate in domain.predicates]
    assert names == [predicate.name for predicate in blocks_model.rules.predicates]
    assert {"above-by-put", "top-round"} < set(names)


def test_affordance_is_learned_from_pixels(blocks_log):
    rng = np.random.default_rng(0)

    def render_object(features):
        offsets = np.indices((16, 16)) - rng.normal(7.5, 0.5, (2, 1, 1))
        radius = np.hypot(*offsets) / (3 + 4 * features["shade"])
        is_round = features["top"] == "round"
        depth = np.sqrt(np.clip(1 - radius**2, 0, 1)) if is_round else radius < 1
        return {
            **{key: features[key] for key in ("x", "y", "z", "height")},
            "view": depth + rng.normal(0, 0.03, depth.shape),
        }

    model = learn_without_monitor(transform_log(blocks_log, render_object))
    for seed in range(10):
        true_scene = Blocks(10**6 + seed, 6).observe()
        scene = {name: render_object(features) for name, features in true_scene.items()}
        expected = {name for name, features in true_scene.items() if features["top"] == "round"}
        assert {atom[1] for atom in model.symbols(scene) if atom[0] == "put-b-scatters"} == expected
    assert not model.unfamiliar(scene)
    scene["a"]["view"] = rng.normal(0, 2, (16, 16))
    assert list(model.unfamiliar(scene)) == ["a"]


def test_changing_images_are_discretized_into_fluents():
    model = deepsym.learn(deepsym.collect("puzzle", 1000, workers=1))
    robot = deepsym.open_robot("puzzle")
    task = robot.task(0)
    assert deepsym.run(model, robot, task.goal).status == "reached"
    assert robot.reached(task)
    assert "slide-works" in model.rules.get_predicate_names("static")


def test_single_step_episodes_show_which_tool_causes_an_event():
    rng = np.random.default_rng(0)
    tools = {"long": {"reach": 0.9}, "medium": {"reach": 0.7}, "short": {"reach": 0.2}}

    def sample_episode():
        tool = str(rng.choice(list(tools)))
        start = rng.uniform(size=2)
        noise = rng.normal(0, 0.01, 2)
        is_success = tool != "short" and rng.random() < 0.9
        end = start + noise + [0.2 * is_success, 0]
        scenes = [{tool: tools[tool], "thing": {"x": x, "y": y}} for x, y in (start, end)]
        return Episode(scenes, [("sweep", tool, "thing")])

    model = learn_without_monitor(Log.of(sample_episode() for _ in range(300)))
    scene = {"short": tools["short"], "medium": tools["medium"], "thing": {"x": 0.5, "y": 0.5}}
    plan = model.plan(scene, "(plus-x-by-sweep thing)")
    assert plan.actions == (("sweep", "medium", "thing"),)
    assert plan.probability == pytest.approx(0.9, abs=0.07)
    next_scene = model.predict(scene, plan.actions[0])[0].scene
    assert model.events(scene, plan.actions[0], next_scene) == {("plus-x-by-sweep", "thing")}


def measure_oblique_boundary_accuracy(config):
    """Return the accuracy on new objects, for an effect that depends on 4 of their 8 features."""
    rng = np.random.default_rng(0)
    feature_names = [f"feature{index}" for index in range(8)]
    true_weights = np.array([1, -1, 1, -1, 0, 0, 0, 0])

    def create_scene(features, power):
        return {"lamp": {**dict(zip(feature_names, features, strict=True)), "power": power}}

    def sample_episode():
        features = rng.normal(size=8)
        final_power = "on" if features @ true_weights > 0 else "off"
        scenes = [create_scene(features, power) for power in ("off", final_power)]
        return Episode(scenes, [("press", "lamp")])

    model = learn_without_monitor(Log.of(sample_episode() for _ in range(400)), config)
    test_features = rng.normal(size=(100, 8))
    is_predicted_on = [
        bool(model.predict(create_scene(features, "off"), "press(lamp)")[0].added)
        for features in test_features
    ]
    return np.mean(is_predicted_on == (test_features @ true_weights > 0))


def test_network_learns_a_precondition_that_no_single_feature_expresses():
    assert measure_oblique_boundary_accuracy(DEFAULT_CONFIG) >= 0.92


def test_untrained_network_does_not_find_that_precondition():
    config = LearningConfig(network=BottleneckConfig(step_count=0))
    assert measure_oblique_boundary_accuracy(config) < 0.85


def test_given_facts_are_used_with_learned_predicates():
    class GluedBlocks(Blocks):
        def observe(self):
            scene = super().observe()
            return {**scene, "@facts": [("glued", name) for name in self.glued_objects]}

        def create_objects(self, size):
            super().create_objects(size)
            self.glued_objects = [name for name in self.object_features if self.rng.random() < 0.3]

        def put(self, name, base):
            if name not in self.glued_objects:
                super().put(name, base)

    operators = learn_symbolic_model(GluedBlocks.log(1000), 0).domain.operators
    put_operators = [
        operator for operator in operators if operator.skill == "put" and not operator.is_no_op
    ]
    assert put_operators
    assert all(("glued", "?a") in operator.forbids for operator in put_operators)


def test_log_without_changes_is_rejected():
    class StaticBlocks(Blocks):
        def execute(self, skill, *objects):
            pass

    with pytest.raises(DeepsymError, match=r"nothing to learn.*nothing changes"):
        deepsym.learn(StaticBlocks.log(100, 0, 0))
    with pytest.raises(DeepsymError, match="no action"):
        deepsym.learn(Log.of([Episode([Blocks().observe()], [])]))


def test_log_with_wrong_action_arguments_is_reported_unusable(blocks_log):
    rng = np.random.default_rng(0)
    episodes = []
    for episode in blocks_log.select(range(30)).episodes():
        names = list(episode.scenes[0])
        actions = [
            (skill, *rng.permutation(names)[: len(arguments)])
            for skill, *arguments in episode.actions
        ]
        episodes.append(Episode(episode.scenes, actions))
    summary = learn_symbolic_model(Log.of(episodes), 0).summary
    assert "cannot support a good model" in " ".join(summary.gaps)


def test_unknown_device_is_rejected_with_the_choices(blocks_log):
    with pytest.raises(DeepsymError, match="The choices are: cpu"):
        deepsym.learn(blocks_log, device="abacus")


def test_binary_predicate_requires_only_unary_predicates_that_cover_its_argument_types():
    class RimKitchen(Kitchen):
        """`clear` needs a plate with a high rim, and `serve` food that is thin for the rim."""

        def serve(self, name, base):
            thickness = self.object_features[name].get("thickness", 0)
            if thickness < 2.5 * self.object_features[base].get("rim", 0):
                super().serve(name, base)

        def clear(self, name):
            if self.object_features.get(self.on.get(name), {}).get("rim", 99) > 7:
                super().clear(name)

    predicates = learn_symbolic_model(RimKitchen.log(1500), 0).abstraction.linear_predicates
    predicates_by_key = {predicate.key: predicate for predicate in predicates}
    assert any(predicate.arity == 2 for predicate in predicates)
    for predicate in predicates:
        for key, argument_index, _ in predicate.required_literals:
            (unary_types,) = predicates_by_key[key].argument_types
            assert set(predicate.argument_types[argument_index]) <= set(unary_types)
