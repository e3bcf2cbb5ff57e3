"""Write the samples in `de11230/`. This runs only in a checkout of that commit: see README.md."""

import contextlib
import dataclasses
import itertools
import json
import os
import shutil
import tempfile
import typing
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import sample_outputs as outputs
from tests.affordance.logs.test_bags import recording
from tests.worlds import Blocks, World

import deepsym

STORED_DIRECTORY = Path(__file__).resolve().parent
SAMPLE_DIRECTORY = STORED_DIRECTORY / "de11230"
FRAME_COUNT = 4
DESCRIPTIONS = {
    "trials.toml": """layout = "trials"
files = "trials.txt"
columns = ["target", "code", "angle", "x0", "x1", "speed"]
[action]
column = "code"
codes = { 1 = "push" }
[action.arguments.angle]
values = { ahead = 0, left = 90 }
period = 360
[objects.target]
name = "target"
before = { x = "x0" }
after = { x = "x1" }
effects = ["speed"]
[side]
files = "side.dat"
object = "name"
""",
    "trials.txt": "cube 1 2 0.1 0.3 0.5\nball 1 88 0.2 0.2 0.7\ncube 1 359 0.4 0.6 0.4\n",
    "side.dat": "name;mass\ncube;0,25\nball;0,5\n",
    "series.toml": """layout = "series"
files = "series.csv"
time = "stamp"
time_unit = "ms"
pattern = "{object}_{feature}"
angles = "degrees"
[action]
column = "skill"
[intervals]
files = "intervals.csv"
""",
    "series.csv": (
        "stamp,cup_x,cup_yaw\n0,0.1,0\n100,0.1,0\n200,0.2,45\n300,0.3,90\n400,0.3,90\n500,0.1,90\n600,0.1,90\n"
    ),
    "intervals.csv": "start,end,skill\n100,300,turn(cup)\n400,500,pull(cup)\n",
    "steps.toml": """files = "steps.csv"
episode = "run"
object = "item"
features = { x = "pos_x" }
action = { column = "skill", objects = ["first"] }
""",
    "steps.csv": "run,step,skill,first,item,pos_x\nA,0,push,cup,cup,0.1\nA,1,,,cup,0.3\n",
}


class Workshop(Blocks):
    """Blocks whose tops show only in a depth image, with frames, facts, a level, an event and
    sensor dropouts.
    """

    skills: typing.ClassVar = {"put": 2, "take": 1, "toggle": 1, "push_ahead": 1, "push_left": 1}
    has_drifted = False

    def lay_out(self, size):
        super().lay_out(3)
        self.locked_names = {name for name in self.things if self.rng.random() < 0.25}
        self.impacts = {}
        for features in self.things.values():
            features.update(lid=0.0, temperature=self.rng.uniform(20, 22))

    def observe(self):
        scene = super().observe()
        for name, features in scene.items():
            depth = 1 + np.add.outer(*[np.linspace(-0.4, 0.4, 4) ** 2] * 2) * (
                features.pop("top") == "round"
            )
            if self.rng.random() < 0.05:
                depth[0, 1] = np.nan
            features["depth"] = depth
            if self.rng.random() < 0.03:
                features["temperature"] = -999.0
            if self.rng.random() < 0.005:
                del features["y"]
            if name in self.impacts:
                features["impact"] = self.impacts[name]
        return round_scene(scene) | {
            "@facts": [("locked", name) for name in sorted(self.locked_names)]
        }

    def execute(self, skill, *objects):
        self.impacts = {}
        super().execute(skill, *objects)

    def put(self, name, base):
        if (
            self.has_drifted
            and self.things[name]["shade"] > 0.5
            and not self.load(name) + self.load(base)
        ):
            self.drop(name)
        else:
            super().put(name, base)

    def toggle(self, name):
        if name not in self.locked_names:
            self.things[name]["lid"] = 1 - self.things[name]["lid"]
            if self.rng.random() < 0.04:
                other_name = str(self.rng.choice([other for other in self.things if other != name]))
                self.things[other_name]["lid"] = 1 - self.things[other_name]["lid"]

    def push(self, name, axis):
        if name not in self.on:
            self.move(name, **{axis: self.things[name][axis] + self.rng.normal(0.1, 0.004)})
            self.impacts[name] = self.rng.normal(5, 0.1)

    def push_ahead(self, name):
        self.push(name, "x")

    def push_left(self, name):
        self.push(name, "y")


class DriftedWorkshop(Workshop):
    has_drifted = True


class Crates(World):
    """A crate slides off a glass one, and stays on a wider wooden one.

    The one hinged crate moves as it tilts.
    """

    skills: typing.ClassVar = {"put": 2, "take": 1, "tip": 1}
    placement_counter = itertools.count()
    """Every 26th placement is an outlier, which gives the world model a heavy tail."""

    def lay_out(self, size):
        hinged_name = self.rng.choice(list("abc"))
        self.wrapped_names = set("abc")
        for name, width in zip(
            "abc", self.rng.permutation([0.04, 0.06, 0.08, 0.1, 0.12]), strict=False
        ):
            self.things[name] = {
                **self.spot(),
                "z": 0.02,
                "width": width,
                "material": "glass" if self.rng.random() < 0.52 else "wood",
                "mount": "hinged" if name == hinged_name else "plain",
                "tilt": 0.0,
            }

    def observe(self):
        return round_scene(super().observe()) | {
            "@facts": [("wrapped", name) for name in sorted(self.wrapped_names)]
        }

    def put(self, name, base):
        if self.load(name) + self.load(base):
            return
        if self.things[base]["material"] == "glass":
            self.on.pop(name, None)
            self.move(name, **self.spot(), z=0.02)
        elif self.things[name]["width"] < self.things[base]["width"]:
            self.rest(name, base, 0.04)
            if not self.sure and next(self.placement_counter) % 26 == 0:
                axis = str(self.rng.choice(["x", "y"]))
                self.move(
                    name, **{axis: self.things[name][axis] + self.rng.choice([-0.016, 0.016])}
                )

    def take(self, name):
        if not self.load(name) and self.on.pop(name, None):
            self.wrapped_names.discard(name)
            self.move(name, **self.spot(), z=0.02)

    def tip(self, name):
        crate = self.things[name]
        if crate["mount"] == "hinged" and name not in self.on:
            crate["tilt"] = 1 - crate["tilt"]
            self.move(name, y=crate["y"] + (0.05 if crate["tilt"] else -0.05))

    def copy(self):
        duplicate = super().copy()
        duplicate.wrapped_names = set(self.wrapped_names)
        return duplicate


def round_scene(scene):
    """Round to 0.1 mm, so that the stored logs compress."""
    return {
        name: {
            key: value if isinstance(value, str) else np.round(value, 4)
            for key, value in features.items()
        }
        for name, features in scene.items()
    }


def interpolate_frames(before, after):
    """Return frames along straight lines between two sets of true object features."""
    frames = []
    for index in range(1, FRAME_COUNT + 1):
        fraction = index / (FRAME_COUNT + 1)
        frame = {
            name: {
                axis: (1 - fraction) * before[name][axis] + fraction * after[name][axis]
                for axis in "xyz"
            }
            for name in before
        }
        frames.append(round_scene(frame) | {"@time": index / 8})
    return frames


def record_log(world_type, seeds, has_frames=False, variants=None):
    episodes = []
    for seed in seeds:
        world = world_type(seed)
        scenes, actions, frames = [world.observe()], [], []
        for _ in range(12):
            before = world.copy().things
            actions.append(world.useful() if world.rng.random() < 0.45 else world.random())
            world.execute(*actions[-1])
            scenes.append(world.observe())
            frames.append(
                interpolate_frames(before, world.things)
                if has_frames and before != world.things
                else []
            )
        episodes.append(deepsym.Episode(scenes, actions, frames))
    return deepsym.Log.of(episodes, variants)


def write_json(path, data):
    """Write one line for each item of a top-level list."""
    entries = []
    for key, value in data.items():
        text = (
            "[\n  " + ",\n  ".join(map(json.dumps, value)) + "]"
            if isinstance(value, list)
            else json.dumps(value)
        )
        entries.append(f"{json.dumps(key)}: {text}")
    path.write_text("{\n" + ",\n".join(entries) + "\n}\n")


def write_logs(directory):
    """Write a log in each format, and return the names of the files that `read_log` takes."""
    directory.mkdir()
    for name, text in DESCRIPTIONS.items():
        (directory / name).write_text(text)
    variants = deepsym.read_log(directory / "trials.toml").variants
    mug = {"x": 0.25, "label": "007", "colour": [0.5, 0.25, 1.0], "depth": [[1.0, 2.0], [3.0, 4.0]]}
    scenes = [
        {
            "mug (large)": mug,
            '"é"': {"x": 1.0, "label": "12"},
            "@facts": [("near", "mug (large)", '"é"')],
        },
        {"mug (large)": mug | {"x": 0.5}, "@facts": [("ready",), ("hidden", '"é"')]},
        {"mug (large)": mug | {"x": 0.75}, '"é"': {"label": "12"}},
    ]
    actions = [("push_ahead", "mug (large)"), ("wipe", '"é"')]
    frames = [[{"mug (large)": {"x": 0.375}, "never seen": {}, "@time": 0.5}], []]
    log = deepsym.Log.of([deepsym.Episode(scenes, actions, frames)], variants)
    names = ["trials.toml", "series.toml", "steps.toml"]
    for suffix in ("csv", "tsv", "parquet", "jsonl"):
        names.append(f"table.{suffix}")
        deepsym.write_log(log, directory / names[-1])
    with deepsym.Journal(directory / "journal.jsonl") as journal:
        journal.start(scenes[0])
        for action, scene, step_frames in zip(actions, scenes[1:], frames, strict=True):
            journal.step(action, scene, step_frames)
    for kind, pattern in (("ros1", "ros1.bag"), ("mcap", "mcap"), ("sqlite", "sqlite")):
        with recording(directory, kind, kind) as bag:
            for index, x in enumerate([0.1, 0.1, 0.2, 0.3, 0.3]):
                bag.tf(index / 2, "base", "cup", (x, 0.0, 0.5))
            bag.skill(0.6, "push(cup)")
            bag.skill(1.6, "")
        names.append(f"{kind}.toml")
        description = (
            f'layout = "bag"\nfiles = "{pattern}"\nframes = "cup"\n[action]\ntopic = "/skill"\n'
        )
        (directory / names[-1]).write_text(description)
    return [*names, "journal.jsonl"]


def write_collections(directory):
    """Interrupt a simulated and a real collection, and return the logs that resuming them gives."""
    references = {}
    for name, simulated in (("simulated.parquet", True), ("real.csv", False)):
        with contextlib.suppress(KeyboardInterrupt):
            outputs.collect_lamps(outputs.Lamps(simulated, execution_limit=6), directory / name)
        with tempfile.TemporaryDirectory() as temporary_directory:
            shutil.copytree(
                directory / f"{name}.partial", Path(temporary_directory, f"{name}.partial")
            )
            robot = outputs.Lamps(simulated)
            log = outputs.collect_lamps(robot, Path(temporary_directory, name))
        references[name] = {
            "simulated": simulated,
            "execution_count": robot.execution_count,
            "log": outputs.describe_log(log),
        }
    return references


def rename_relation(model):
    [name] = [
        item.name for item in model.rules.predicates if (item.kind, item.arity) == ("fluent", 2)
    ]
    return model.rename({name: "on"})


def learn_models(variants):
    workshop = deepsym.learn(record_log(Workshop, range(45), has_frames=True, variants=variants))
    drifted_log = record_log(DriftedWorkshop, range(100, 120), has_frames=True, variants=variants)
    workshop = deepsym.learn(drifted_log, update=rename_relation(workshop))
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        contextlib.chdir(temporary_directory),
    ):
        deepsym.write_log(record_log(Crates, range(110)), "crates.parquet")
        crates = deepsym.learn("crates.parquet")
    return {"workshop": workshop, "crates": rename_relation(crates)}


def select_transitions(model):
    """Return each skill's last effective transition, one with no effect, and a faulty copy of the
    first.
    """
    transitions = {}
    for episode in model.log.episodes():
        for index, action in enumerate(episode.actions):
            before, after = episode.scenes[index : index + 2]
            frames = episode.frames[index] if episode.frames else []
            transition = outputs.to_json_data(
                {"before": before, "action": action, "after": after, "frames": frames}
            )
            text = json.dumps(transition)
            has_positions = all(
                "y" in scene[name] for scene in (before, after) for name in scene if name[0] != "@"
            )
            if has_positions and "NaN" not in text and "-999" not in text:
                is_effective = model.symbols(before) != model.symbols(after) or model.events(
                    before, action, after
                )
                transitions[action[0] if is_effective else "~"] = transition
    selected = [transitions[key] for key in sorted(transitions)]
    faulty = outputs.to_json_data(selected[0])
    name = next(name for name in faulty["after"] if name not in faulty["action"] and name[0] != "@")
    for scene in (faulty["after"], *faulty["frames"][2:]):
        scene[name]["x"] += 300 if scene[name]["z"] > 100 else 0.3
    return [*selected, faulty]


def add_dropouts(transition):
    """Return a copy of a workshop transition in which the final scene has a sentinel value and a
    hole.
    """
    transition = outputs.to_json_data(transition)
    transition["after"]["a"]["temperature"] = -999.0
    transition["after"]["b"]["depth"][0][1] = float("nan")
    return transition


def select_tasks(model):
    """Return a conjunctive, an existential and a constrained task, each with a goal that a logged
    episode reached.
    """
    fluent_names = {item.name for item in model.rules.predicates if item.kind == "fluent"}
    candidates = []
    for episode in list(model.log.episodes())[-12:]:
        scene = outputs.to_json_data(episode.scenes[0])
        with contextlib.suppress(deepsym.DeepsymError):
            gained_atoms = model.symbols(episode.scenes[-1]) - model.symbols(scene)
            atoms = sorted(
                (atom for atom in gained_atoms if atom[0] in fluent_names),
                key=lambda atom: (-len(atom), atom),
            )
            if atoms and "NaN" not in json.dumps(scene):
                candidates.append((scene, atoms[:3]))
    scene, atoms = max(candidates, key=lambda candidate: sum(map(len, candidate[1])))
    literals = [
        "({} {})".format(atom[0], " ".join(f'"{name}"' for name in atom[1:])) for atom in atoms
    ]
    variables = " ".join(["?x", "?y"][: len(atoms[0]) - 1])
    return [
        {"scene": scene, "goal": f"(and {' '.join(literals)})", "avoid": None},
        {
            "scene": scene,
            "goal": f"(exists ({variables}) ({atoms[0][0]} {variables}))",
            "avoid": literals[0],
        },
        {"scene": scene, "goal": literals[0], "avoid": literals[0]},
    ]


def write_references(name, model):
    directory = SAMPLE_DIRECTORY / "references" / name
    directory.mkdir(parents=True)
    transitions, tasks = select_transitions(model), select_tasks(model)
    if name == "workshop":
        transitions.append(add_dropouts(transitions[0]))
    write_json(directory / "inputs.json", {"transitions": transitions, "tasks": tasks})
    references = {
        "summary": outputs.describe_summary(model),
        "log": outputs.describe_training_log(model),
        "symbols": [outputs.describe_symbols(model, transition) for transition in transitions],
        "predictions": [
            outputs.describe_predictions(model, transition) for transition in transitions
        ],
        "verdicts": [outputs.describe_verdicts(model, transition) for transition in transitions],
        "plans": [outputs.describe_plan(model, task) for task in tasks],
    }
    write_json(directory / "outputs.json", references)
    for dialect in outputs.DIALECTS:
        for index, task in enumerate(tasks[: outputs.PDDL_TASK_COUNT]):
            (directory / f"task-{index}.{dialect}").write_text(
                "\n".join(outputs.format_pddl(model, task, dialect)) + "\n"
            )


def is_populated(value, default):
    if isinstance(value, np.ndarray):
        return bool(value.size and (value.dtype.kind == "U" or np.nan_to_num(value).any()))
    return bool(value) and value != default


def record_field_usage(value, usage):
    """Record in `usage`, by qualified name, whether each field under `value` was ever populated."""
    if dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            key = f"{type(value).__module__}.{type(value).__name__}.{field.name}"
            usage[key] = usage.get(key, False) or is_populated(
                getattr(value, field.name), field.default
            )
            record_field_usage(getattr(value, field.name), usage)
    elif isinstance(value, Mapping):
        record_field_usage([*value, *value.values()], usage)
    elif isinstance(value, list | tuple | frozenset):
        for item in value:
            record_field_usage(item, usage)


def list_schema_fields(annotation):
    if dataclasses.is_dataclass(annotation):
        for name, field_type in typing.get_type_hints(annotation).items():
            yield f"{annotation.__module__}.{annotation.__name__}.{name}"
            yield from list_schema_fields(field_type)
    for argument in typing.get_args(annotation):
        yield from list_schema_fields(argument)


def check_field_coverage(models):
    parts = [part for model in models for part in (model.knowledge, model.monitor, model.log)]
    usage = {}
    record_field_usage(parts, usage)
    schema_fields = {name for part in parts for name in list_schema_fields(type(part))}
    unused_fields = sorted(name for name in schema_fields if not usage.get(name))
    if unused_fields:
        raise SystemExit(f"no sample populates these stored fields: {unused_fields}")
    print(f"the samples populate all {len(schema_fields)} stored fields")


def write_run_log(model, path):
    world = next(
        world for world in map(Crates, range(100)) if model.plan(world.observe(), "(on a b)").found
    )
    deepsym.run(model, world, "(on a b)", log=path)


def main():
    SAMPLE_DIRECTORY.mkdir()
    os.chdir(SAMPLE_DIRECTORY)
    log_names = write_logs(Path("logs"))
    for name, model in learn_models(deepsym.read_log("logs/trials.toml").variants).items():
        model.save(f"models/{name}")
    models = {path.name: deepsym.load(path) for path in sorted(Path("models").iterdir())}
    models["format-1"] = deepsym.load(STORED_DIRECTORY / "format-1" / "model")
    for name, model in models.items():
        write_references(name, model)
    write_run_log(models["crates"], "logs/run.jsonl")
    logs = {
        name: outputs.describe_log(deepsym.read_log(f"logs/{name}"))
        for name in [*log_names, "run.jsonl"]
    }
    write_json(Path("references/logs.json"), logs)
    write_json(Path("references/run.json"), {"steps": outputs.describe_run_steps("logs/run.jsonl")})
    write_json(Path("references/collections.json"), write_collections(Path("collections")))
    check_field_coverage(models.values())


if __name__ == "__main__":
    main()
