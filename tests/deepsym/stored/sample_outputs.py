"""What a stored sample gives through the public API, as JSON data.

`generate_samples.py` records these outputs with the released code, and `test_stored_samples.py`
computes them again with the current code.
"""

import json

import deepsym

DIALECTS = ("ppddl", "pddl", "strips")
PLANNING_DEADLINE_SECONDS = 120
FALSE_ALARM_RATES = (None, 0.2)
"""The default, and a rate at which the samples with noisy logs raise alarms too."""
PDDL_TASK_COUNT = 2
"""PDDL is recorded for this many of a sample's first tasks."""


class Lamps:
    """A deterministic robot with no hidden state.

    It raises KeyboardInterrupt after `execution_limit` skills.
    """

    def __init__(self, simulated, execution_limit=None):
        self.skills = {"toggle": 1}
        self.simulated = simulated
        self.execution_limit = execution_limit
        self.execution_count = 0
        self.reset(0)

    def reset(self, seed):
        self.power = {
            name: float(seed >> index & 1) for index, name in enumerate(["desk", "floor", "wall"])
        }

    def observe(self):
        return {name: {"power": power} for name, power in self.power.items()}

    def execute(self, skill, name):
        if self.execution_count == self.execution_limit:
            raise KeyboardInterrupt
        self.execution_count += 1
        self.power[name] = 1 - self.power[name]


def collect_lamps(robot, output_path):
    return deepsym.collect(robot, 12, episode_length=4, seed=3, out=output_path)


def to_json_data(value):
    """Convert tuples and arrays to lists, and sets to sorted lists."""
    return json.loads(
        json.dumps(
            value, default=lambda item: item.tolist() if hasattr(item, "tolist") else sorted(item)
        )
    )


def describe_variants(log):
    return {
        name: [variant.skill, dict(variant.arguments)] for name, variant in log.variants.items()
    }


def describe_log(log):
    episodes = log.episodes()
    return to_json_data(
        {
            "episodes": [
                {"scenes": episode.scenes, "actions": episode.actions, "frames": episode.frames}
                for episode in episodes
            ],
            "variants": describe_variants(log),
        }
    )


def describe_training_log(model):
    """Return the sizes of the model's log, and its last episode's first transition."""
    episodes = list(model.log.episodes())
    return to_json_data(
        {
            "action_counts": [len(episode.actions) for episode in episodes],
            "frame_count": sum(len(frames) for episode in episodes for frames in episode.frames),
            "scenes": episodes[-1].scenes[:2],
            "action": episodes[-1].actions[0],
            "variants": describe_variants(model.log),
        }
    )


def describe_run_steps(path):
    field_names = (
        "action",
        "probability",
        "replan",
        "declined",
        "surprise",
        "threshold",
        "alarm",
        "stopped",
        "note",
    )
    return to_json_data(
        [
            {name: getattr(step, name) for name in field_names}
            | {
                "planned": [step.planned.add, step.planned.delete],
                "observed": [step.observed.add, step.observed.delete],
            }
            for step in deepsym.read_steps(path)
        ]
    )


def describe_summary(model):
    field_names = (
        "interactions",
        "episodes",
        "held_out",
        "accuracy",
        "baseline",
        "noise",
        "gaps",
        "calibration",
    )
    return to_json_data({name: getattr(model.summary, name) for name in field_names})


def describe_symbols(model, transition):
    before, action, after = transition["before"], transition["action"], transition["after"]
    return to_json_data(
        {
            "before": model.symbols(before),
            "after": model.symbols(after),
            "events": model.events(before, action, after),
            "unfamiliar": sorted(model.unfamiliar(after)),
        }
    )


def describe_predictions(model, transition):
    """Each predicted scene is given by the values in which it differs from the scene before."""
    before = transition["before"]
    return to_json_data(
        [
            {
                "probability": prediction.probability,
                "added": prediction.added,
                "deleted": prediction.deleted,
                "known": prediction.known,
                "changes": {
                    f"{name}.{feature}": value
                    for name, features in to_json_data(prediction.scene).items()
                    if not name.startswith("@")
                    for feature, value in features.items()
                    if value != before[name].get(feature)
                },
            }
            for prediction in model.predict(before, transition["action"])
        ]
    )


def describe_verdicts(model, transition):
    """For each false alarm rate, return the verdict of `check`, then those of `watch` on each frame
    and at the end.
    """
    before, action, after = transition["before"], transition["action"], transition["after"]
    verdicts = []
    for false_alarm_rate in FALSE_ALARM_RATES:
        verdicts.append(model.check(before, action, after, false_alarm_rate))
        if transition["frames"]:
            watch = model.watch(before, action, false_alarm_rate)
            verdicts += [watch.see(frame) for frame in transition["frames"]]
            verdicts.append(watch.end(after))
    field_names = ("alarm", "surprise", "threshold", "objects")
    return to_json_data(
        [{name: getattr(verdict, name) for name in field_names} for verdict in verdicts]
    )


def describe_plan(model, task):
    plan = model.plan(
        task["scene"], task["goal"], task["avoid"], deadline=PLANNING_DEADLINE_SECONDS
    )
    return to_json_data(
        {
            name: getattr(plan, name)
            for name in ("status", "actions", "probability", "cost", "optimal")
        }
    )


def format_pddl(model, task, dialect):
    """Return the lines of the domain, then those of the problem."""
    text = model.domain(dialect, task["goal"]) + model.problem(task["scene"], task["goal"], dialect)
    return text.splitlines()
