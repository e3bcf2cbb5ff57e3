"""Small environments without physics, each with its own rules, units and features.

Each implements `Robot`. A skill is the method of the same name.
"""

import copy
import itertools
from typing import ClassVar

import numpy as np

from affordance.data.log import Episode, Log
from affordance.data.scene import ROTATION


class World:
    """The base class. Subclasses implement `create_objects` and their skills.

    Attributes:
        object_features: The true features of each object.
        on: The supporting object of each object that has one.
        is_deterministic: Whether the more probable outcome always happens.
        noise: The standard deviation of the sensor noise, by feature.
        area: The side length of the square workspace.
    """

    simulated = True
    noise: ClassVar = {"x": 0.001, "y": 0.001, "z": 0.001}
    area = 1.0

    def __init__(self, seed=0, size=None):
        self.size = size
        self.reset(seed)

    def reset(self, seed):
        self.rng = np.random.default_rng(seed)
        self.object_features = {}
        self.on = {}
        self.is_deterministic = False
        self.create_objects(self.size or int(self.rng.integers(3, 6)))

    def observe(self):
        return {
            name: {
                key: value + self.rng.normal(0, self.noise[key]) if key in self.noise else value
                for key, value in features.items()
            }
            for name, features in self.object_features.items()
        }

    def execute(self, skill, *objects):
        getattr(self, skill)(*objects)

    def facts(self):
        return frozenset(("on", *pair) for pair in self.on.items())

    def add_object(self, name, **features):
        """Create an object at a free position."""
        self.object_features[name] = {**self.sample_free_position(), **features}

    def sample_success(self, probability):
        return probability > 0.5 if self.is_deterministic else self.rng.random() < probability

    def load(self, name):
        """Return the objects that rest directly on `name`."""
        return [other for other, base in self.on.items() if base == name]

    def move(self, name, **position):
        """Move `name` to `position`, with all objects that it supports."""
        features = self.object_features[name]
        offsets = {axis: value - features[axis] for axis, value in position.items()}
        features.update(position)
        for other in self.load(name):
            current = self.object_features[other]
            self.move(other, **{axis: current[axis] + offset for axis, offset in offsets.items()})

    def sample_free_position(self):
        """Return the one of 12 random positions that is farthest from every object."""
        positioned = [features for features in self.object_features.values() if "x" in features]
        occupied = [(features["x"], features["y"]) for features in positioned] or [(9e9, 9e9)]
        candidates = self.rng.uniform(0, self.area, (12, 2))
        clearances = np.linalg.norm(candidates[:, None] - np.array(occupied), axis=-1).min(axis=1)
        x, y = candidates[clearances.argmax()]
        return {"x": x, "y": y}

    def place_on(self, name, base, rise=None, play=0.002):
        """Place `name` on `base`.

        Args:
            name: The object to move.
            base: The supporting object.
            rise: The offset in z from `base`, or None to keep z.
            play: The maximum random offset in x and y, as a fraction of `area`.
        """
        self.on[name] = base
        base_features = self.object_features[base]
        position = {
            axis: base_features[axis] + self.rng.uniform(-play, play) * self.area for axis in "xy"
        }
        if rise is not None:
            position["z"] = base_features["z"] + rise
        self.move(name, **position)

    def sample_effective_action(self):
        """Return a random action that changes the facts, if there is one."""
        clone = self.copy()
        actions = self.actions()
        for index in self.rng.permutation(len(actions)):
            clone.execute(*actions[index])
            if clone.facts() != self.facts():
                break
        return actions[index]

    def actions(self):
        """Return every action with distinct arguments."""
        return [
            (skill, *arguments)
            for skill, arity in self.skills.items()
            for arguments in itertools.permutations(self.object_features, arity)
        ]

    def random(self):
        """Return a random skill with random distinct arguments."""
        skill = list(self.skills)[self.rng.integers(len(self.skills))]
        shuffled_names = self.rng.permutation(list(self.object_features))
        return (skill, *map(str, shuffled_names[: self.skills[skill]]))

    def copy(self):
        """Return a deterministic clone, which shares the random generator."""
        clone = copy.copy(self)
        clone.object_features = copy.deepcopy(self.object_features)
        clone.on = dict(self.on)
        clone.is_deterministic = True
        return clone

    @classmethod
    def log(cls, interactions=1500, seed=0, purpose=0.4, length=20):
        """Generate a log of `interactions` steps, in episodes of `length` steps.

        An action is effective with probability `purpose`, and uniformly random otherwise.
        """
        episodes = []
        for index in range(interactions // length):
            world = cls(1000 * seed + index)
            scenes, actions = [world.observe()], []
            for _ in range(length):
                is_effective = world.rng.random() < purpose
                action = world.sample_effective_action() if is_effective else world.random()
                world.execute(*action)
                actions.append(action)
                scenes.append(world.observe())
            episodes.append(Episode(scenes, actions))
        return Log.of(episodes)

    @classmethod
    def task(cls, seed, size=6):
        """Return a world larger than any logged one, and a clone in a distant state."""
        world = cls(10**6 + seed, size)
        for _ in range(seed % 5):
            world.execute(*world.sample_effective_action())
        candidates = [world.copy()]
        for _ in range(25):
            successor = candidates[-1].copy()
            successor.execute(*successor.sample_effective_action())
            candidates.append(successor)
        return world, max(candidates, key=lambda goal: len(goal.facts() ^ world.facts()))


class Blocks(World):
    """`put` always fails on a round top, and fails with probability 0.1 on a flat one."""

    skills: ClassVar = {"put": 2, "take": 1}

    def create_objects(self, size):
        for name in "abcdefghijklmnopqrst"[:size]:
            height = self.rng.uniform(0.03, 0.08)
            top = "round" if self.rng.random() < 0.25 else "flat"
            self.add_object(name, z=height / 2, height=height, top=top)
            self.object_features[name]["shade"] = self.rng.random()

    def put(self, name, base):
        if self.load(name) or self.load(base):
            return
        upper, lower = self.object_features[name], self.object_features[base]
        if lower["top"] == "flat" and self.sample_success(0.9):
            self.place_on(name, base, (upper["height"] + lower["height"]) / 2)
        else:
            self.drop(name)

    def take(self, name):
        if name in self.on and not self.load(name):
            self.drop(name)

    def drop(self, name):
        self.on.pop(name, None)
        self.move(name, **self.sample_free_position(), z=self.object_features[name]["height"] / 2)


class Kitchen(World):
    """Lengths are in millimetres. `wait` has no argument, and cooks thin food on the lit hob."""

    skills: ClassVar = {"serve": 2, "clear": 1, "toggle": 1, "wait": 0}
    noise: ClassVar = {"x": 1.5, "y": 1.5, "z": 1.5, "power": 15, "brownness": 0.02}
    area = 900

    def create_objects(self, size):
        self.add_object("hob", z=760.0, power=0.0)
        for index in range(2):
            name = f"plate {index}"
            self.add_object(name, z=760.0)
            self.object_features[name]["rim"] = self.rng.uniform(5, 15)
        for index in range(size - 2):
            thin, thick = self.rng.uniform(10, 35), self.rng.uniform(50, 70)
            thickness = self.rng.choice([thin, thick], p=[0.75, 0.25])
            z = 750 + thickness / 2
            self.add_object(f"food {index}", z=z, thickness=thickness, brownness=0.1)

    def facts(self):
        atoms = {
            ("cooked", name)
            for name, features in self.object_features.items()
            if features.get("brownness", 0) > 0.5
        }
        if self.object_features["hob"]["power"]:
            atoms.add(("lit",))
        return super().facts() | atoms

    def serve(self, name, base):
        upper, lower = self.object_features[name], self.object_features[base]
        if "thickness" in upper and "thickness" not in lower and not self.load(base):
            self.place_on(name, base, 12 + upper["thickness"] / 2, play=0.01)

    def clear(self, name):
        if self.on.pop(name, None):
            z = 750 + self.object_features[name]["thickness"] / 2
            self.move(name, **self.sample_free_position(), z=z)

    def toggle(self, name):
        if name == "hob":
            hob = self.object_features[name]
            hob["power"] = 0.0 if hob["power"] else 1500.0

    def wait(self):
        if not self.object_features["hob"]["power"]:
            return
        for name in self.load("hob"):
            food = self.object_features[name]
            if food["thickness"] < 40 and food["brownness"] < 0.5 and self.sample_success(0.8):
                food["brownness"] = self.rng.uniform(0.7, 0.9)


class Sorting(World):
    """A top view with two bins, which are not objects.

    The left bin holds at most two parts, and the right one only metal parts.
    """

    skills: ClassVar = {"left": 1, "right": 1, "back": 1}
    noise: ClassVar = {"x": 0.001, "y": 0.001}

    def create_objects(self, size):
        for index in range(size):
            name = f"part{index}"
            material = str(self.rng.choice(["steel", "brass", "wood", "plastic"]))
            self.add_object(name, material=material)
            self.object_features[name]["length"] = self.rng.uniform(1, 5)

    def get_bin(self, name):
        return {-1: "left", 1: "right"}.get(int(np.floor(self.object_features[name]["x"])))

    def facts(self):
        bins = {name: self.get_bin(name) for name in self.object_features}
        return frozenset((bin_name, name) for name, bin_name in bins.items() if bin_name)

    def left(self, name):
        left_count = sum(self.get_bin(other) == "left" for other in self.object_features)
        if not self.get_bin(name) and left_count < 2:
            self.move(name, x=self.rng.uniform(-0.5, -0.3), y=self.rng.uniform(0.4, 0.6))

    def right(self, name):
        if not self.get_bin(name) and self.object_features[name]["material"] in ("steel", "brass"):
            self.move(name, x=self.rng.uniform(1.3, 1.5), y=self.rng.uniform(0.4, 0.6))

    def back(self, name):
        if self.get_bin(name):
            self.move(name, **self.sample_free_position())


class Trays(World):
    """A tray carries at most two pieces, and docks at a free station of the same colour."""

    skills: ClassVar = {"fill": 2, "empty": 1, "dock": 2, "undock": 1}

    def create_objects(self, size):
        for index in range(2):
            for kind, z in (("tray", 0.01), ("station", 0.1)):
                colour = str(self.rng.choice(["red", "green", "blue"]))
                self.add_object(f"{kind}{index}", z=z, kind=kind, colour=colour)
        for index in range(size - 1):
            self.add_object(f"piece{index}", z=0.02, kind="piece", colour="grey")

    def kinds(self, *names):
        return [self.object_features[name]["kind"] for name in names]

    def fill(self, name, tray):
        has_valid_types = self.kinds(name, tray) == ["piece", "tray"]
        if has_valid_types and name not in self.on and len(self.load(tray)) < 2:
            self.place_on(name, tray, 0.025, play=0.03)

    def empty(self, name):
        if self.kinds(name) == ["piece"] and self.on.pop(name, None):
            self.move(name, **self.sample_free_position(), z=0.02)

    def dock(self, name, station):
        has_valid_types = self.kinds(name, station) == ["tray", "station"]
        is_match = self.object_features[name]["colour"] == self.object_features[station]["colour"]
        if has_valid_types and is_match and not self.load(station):
            self.place_on(name, station, 0.11)

    def undock(self, name):
        if self.kinds(name) == ["tray"] and self.on.pop(name, None):
            self.move(name, **self.sample_free_position(), z=0.01)


class Courier(World):
    """A rover drives between open depots with at most one light parcel. It is not an argument."""

    skills: ClassVar = {"drive": 1, "lift": 1, "lower": 0, "unlock": 1}
    noise: ClassVar = {"x": 0.01, "y": 0.01, "z": 0.005}
    area = 20

    def create_objects(self, size):
        for index in range(3):
            name = f"depot{index}"
            self.add_object(name, z=0.0)
            is_shut = index > 0 and self.sample_success(0.5)
            self.object_features[name]["gate"] = "shut" if is_shut else "open"
        origin = {"x": 0.0, "y": 0.0, "z": 0.0}
        self.object_features["rover"] = {**origin, "wheels": 4}
        self.place_on("rover", "depot0", 0.3, play=0.01)
        for index in range(size - 2):
            name = f"parcel{index}"
            self.object_features[name] = {**origin, "kilos": self.rng.choice([2, 5, 9, 30.0])}
            self.place_on(name, f"depot{self.rng.integers(3)}", 0.1, play=0.04)

    def is_open(self, name):
        return self.object_features[name].get("gate") == "open"

    def facts(self):
        open_depots = filter(self.is_open, self.object_features)
        return super().facts() | {("open", name) for name in open_depots}

    def drive(self, name):
        if self.is_open(name) and self.on["rover"] != name:
            self.place_on("rover", name, 0.3, play=0.01)

    def lift(self, name):
        is_light_parcel = self.object_features[name].get("kilos", 99) < 20
        if is_light_parcel and self.on[name] == self.on["rover"] and not self.load("rover"):
            self.place_on(name, "rover", 0.4, play=0.001)

    def lower(self):
        for name in self.load("rover"):
            self.place_on(name, self.on["rover"], 0.1, play=0.04)

    def unlock(self, name):
        if "gate" in self.object_features[name] and self.sample_success(0.7):
            self.object_features[name]["gate"] = "open"


class Discs(Blocks):
    """The towers of Hanoi: a disc goes on an empty peg or a wider disc."""

    skills: ClassVar = {"put": 2}

    def create_objects(self, size):
        top_objects = [f"peg{index}" for index in range(3)]
        for name in top_objects:
            self.add_object(name, z=0.01, width=0.2)
        widths = self.rng.permutation(np.arange(4, 14))[: size - 1] / 100
        for index, width in enumerate(sorted(widths, reverse=True)):
            name = f"disc{index}"
            self.object_features[name] = {"x": 0.0, "y": 0.0, "z": 0.0, "width": width}
            peg_index = self.rng.integers(3)
            self.place_on(name, top_objects[peg_index], 0.02)
            top_objects[peg_index] = name

    def put(self, name, base):
        if name not in self.on or self.load(name) or self.load(base):
            return
        if self.object_features[name]["width"] < self.object_features[base]["width"]:
            self.place_on(name, base, 0.02)


class Bottles(World):
    """Objects have rotations. `knock` tips a slender bottle over, and `raise_up` reverses that."""

    skills: ClassVar = {"knock": 1, "raise_up": 1}

    def create_objects(self, size):
        for index in range(size):
            name = f"bottle{index}"
            self.add_object(name)
            self.object_features[name]["slenderness"] = self.rng.choice([0.8, 1.1, 2.5, 3.0, 4.0])
            self.set_tilt(name, 0.0)

    def set_tilt(self, name, tilt):
        """Give `name` a random heading, and a `tilt` from the vertical in radians."""
        heading = self.rng.uniform(-np.pi, np.pi)
        sin, cos = np.sin(heading / 2), np.cos(heading / 2)
        self.object_features[name].update(
            qx=-sin * np.sin(tilt / 2),
            qy=cos * np.sin(tilt / 2),
            qz=sin * np.cos(tilt / 2),
            qw=cos * np.cos(tilt / 2),
        )

    def observe(self):
        scene = super().observe()
        for features in scene.values():
            sign = self.rng.choice([-1, 1])
            for key in ROTATION:
                features[key] = sign * features[key] + self.rng.normal(0, 0.003)
        return scene

    def facts(self):
        return frozenset(
            ("lying", name)
            for name, features in self.object_features.items()
            if np.hypot(features["qx"], features["qy"]) > 0.3
        )

    def knock(self, name):
        if self.object_features[name]["slenderness"] > 2 and ("lying", name) not in self.facts():
            self.set_tilt(name, np.pi / 2)

    def raise_up(self, name):
        if ("lying", name) in self.facts():
            self.set_tilt(name, 0.0)


WORLDS = (Blocks, Kitchen, Sorting, Trays, Courier, Discs, Bottles)
