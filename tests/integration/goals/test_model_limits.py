import random

import pytest

import deepsym
from deepsym import formatting, report
from tests.support.greenhouse import Greenhouse


class Shaker:
    """`flip` toggles a switch.

    `shake` moves every object to a random position, which no rule can state.
    """

    simulated = True

    def __init__(self):
        self.skills = {"flip": 1, "shake": 0}
        self.reset(0)

    def reset(self, seed):
        self.rng, self.executed = random.Random(seed), []
        self.objects = {name: {"on": self.rng.randint(0, 1)} for name in "abcd"}
        self.shake()

    def shake(self):
        for features in self.objects.values():
            features.update(x=self.rng.random(), y=self.rng.random())

    def observe(self):
        return {name: dict(features) for name, features in self.objects.items()}

    def execute(self, skill, name=None):
        self.executed.append(skill)
        if skill == "shake":
            self.shake()
        else:
            self.objects[name]["on"] ^= 1


class Valves:
    """Anything can be opened. The log's policy never tries those that `is_avoided` marks."""

    simulated = True

    def __init__(self, describe):
        self.skills, self.describe = {"open": 1, "close": 1}, describe
        self.reset(0)

    def reset(self, seed):
        rng = random.Random(seed)
        indices = rng.sample(range(5), 5)
        self.is_avoided = {f"v{name}": index >= 3 for name, index in enumerate(indices)}
        self.objects = {
            name: {"opening": 0, **self.describe(flag, rng)}
            for name, flag in self.is_avoided.items()
        }

    def observe(self):
        return {name: dict(features) for name, features in self.objects.items()}

    def execute(self, skill, name):
        self.objects[name]["opening"] = int(skill == "open")


def choose_valve_action(robot, episode, rng):
    names = [name for name, is_avoided in robot.is_avoided.items() if not is_avoided]
    return ["open", "close"][rng.integers(2)], names[rng.integers(len(names))]


def test_unexplained_change_leads_the_summary_and_stops_the_run():
    log = deepsym.collect(Shaker(), 300)
    model, robot = deepsym.learn(log), Shaker()
    assert model.summary.unexplained == {"flip": 0, "shake": pytest.approx(1)}
    assert not model.summary.is_usable
    assert formatting.format_model_summary(model).startswith("This log cannot support a good model")
    assert "shake 100%" in formatting.format_model_summary(model)
    assert "shake 100%" in report.render(model).partition("<nav>")[0]
    inspection = deepsym.inspect(log)
    assert {
        skill.name: skill.unexplained for skill in inspection.skills
    } == model.summary.unexplained
    assert str(inspection).startswith("No rule explains much of the observed change: shake 100%")

    run = deepsym.run(model, robot, {"a": {"on": 1 - robot.objects["a"]["on"]}})
    assert (run.status, robot.executed) == ("unknown", [])
    assert "unusable" in run.reason


def test_good_model_explains_its_log(greenhouse_model):
    assert greenhouse_model.summary.is_usable
    assert max(greenhouse_model.summary.unexplained.values()) < 0.15
    assert formatting.format_model_summary(greenhouse_model).startswith("Learned")


@pytest.mark.parametrize(
    "describe",
    [
        pytest.param(
            lambda is_avoided, rng: {"medium": "gas" if is_avoided else "water"}, id="category"
        ),
        pytest.param(
            lambda is_avoided, rng: {"medium": "gas" if is_avoided else rng.choice("abcde")},
            id="one of many",
        ),
        pytest.param(
            lambda is_avoided, rng: {"bore": rng.uniform(10, 20) + 30 * is_avoided}, id="range"
        ),
        pytest.param(lambda is_avoided, rng: {"pressure": 3.0} if is_avoided else {}, id="feature"),
    ],
)
def test_no_plan_uses_a_skill_on_an_untried_type(describe):
    robot = Valves(describe)
    model = deepsym.learn(deepsym.collect(robot, 300, explore=choose_valve_action))
    robot.reset(1000)
    for name, is_avoided in robot.is_avoided.items():
        plan = model.plan(robot.observe(), "(opening-high " + name + ")")
        assert plan.status == ("unknown" if is_avoided else "found")
        assert not is_avoided or f"open({name})" in plan.reason


def test_category_that_the_log_lacks_is_an_untried_type():
    robot = Valves(lambda is_avoided, rng: {"medium": "water"})
    model, scene = deepsym.learn(deepsym.collect(robot, 200)), robot.observe()
    scene["v0"] = {"opening": 0, "medium": "gas"}
    assert model.plan(scene, "(opening-high v0)").status == "unknown"


def test_untried_situation_is_unknown_and_shown_failure_is_impossible(greenhouse_model):
    def choose_action(robot, episode, rng):
        """Never put a pot on one that stands on something."""
        while True:
            skill = ["seat", "unseat"][rng.integers(2)]
            names = [
                str(name)
                for name in rng.permutation(["pot0", "pot1", "pot2"])[: robot.skills[skill]]
            ]
            if skill == "unseat" or names[1] not in robot.supports:
                return (skill, *names)

    robot = Greenhouse()
    model = deepsym.learn(deepsym.collect(robot, 300, explore=choose_action))
    goal, _ = robot.build_task(5, [("seat", "pot1", "pot0"), ("seat", "pot2", "pot1")])
    plan = model.plan(robot.observe(), goal)
    assert plan.status == "unknown"
    assert "seat(pot2, pot1) while" in plan.reason

    [relation] = [predicate.name for predicate in model.rules.predicates if predicate.arity == 2]
    avoid = "(exists (?x ?y) (" + relation + " ?x ?y))"
    assert (
        model.plan(robot.observe(), f"({relation} pot1 pot0)", avoid=avoid).status == "impossible"
    )
