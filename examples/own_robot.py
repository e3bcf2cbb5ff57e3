"""From your own skills to a running plan: python examples/own_robot.py

The robot needs nothing from deepsym. To use yours, replace the bodies of `observe` and `execute`.
"""

import math
import random
from itertools import pairwise

CRATE_WIDTHS = [0.03, 0.045, 0.06, 0.075]
CRATE_HEIGHT = 0.04
MIN_CRATE_DISTANCE = 0.12
SENSOR_NOISE_STD = 0.0005


class Gantry:
    """Stacks crates. A crate falls off a narrower one, which deepsym has to learn."""

    simulated = True

    def __init__(self):
        self.skills = {"put": 2, "clear": 1}
        self.reset(0)

    def reset(self, seed):
        self.rng = random.Random(seed)
        self.crates = {}
        for name, width in zip("abcd", self.rng.sample(CRATE_WIDTHS, 4), strict=True):
            self.crates[name] = self._sample_free_position() | {"width": width}

    def observe(self):
        return {name: self._add_noise(crate) for name, crate in self.crates.items()}

    def allows(self, skill, *names):
        """All crates must be clear. `put` takes one from the table, and `clear` returns one."""
        crates = [self.crates[name] for name in names]
        if any(self._is_covered(crate) for crate in crates):
            return False
        is_stacked = crates[0]["z"] > CRATE_HEIGHT
        return is_stacked if skill == "clear" else not is_stacked

    def execute(self, skill, *names):
        if not self.allows(skill, *names):
            return
        crate, support = self.crates[names[0]], self.crates[names[-1]]
        if skill == "put" and crate["width"] < support["width"]:
            crate.update(x=support["x"], y=support["y"], z=support["z"] + CRATE_HEIGHT)
        else:
            crate.update(self._sample_free_position())

    def _add_noise(self, crate):
        return {
            feature: self.rng.gauss(value, SENSOR_NOISE_STD) for feature, value in crate.items()
        }

    def _sample_free_position(self):
        occupied_positions = [(crate["x"], crate["y"]) for crate in self.crates.values()]
        while True:
            x, y = self.rng.uniform(0.3, 0.7), self.rng.uniform(-0.3, 0.3)
            distances = [math.dist((x, y), position) for position in occupied_positions]
            if all(distance > MIN_CRATE_DISTANCE for distance in distances):
                return {"x": x, "y": y, "z": CRATE_HEIGHT / 2}

    def _is_covered(self, crate):
        return any(
            (other["x"], other["y"]) == (crate["x"], crate["y"]) and other["z"] > crate["z"]
            for other in self.crates.values()
        )


def main():
    import deepsym

    robot = Gantry()
    print(deepsym.check_robot(robot))
    model = deepsym.learn(deepsym.collect(robot, 900))

    # A goal is a scene: build the tower once, observe it, and reset.
    robot.reset(1000)
    tower = sorted(robot.crates, key=lambda name: -robot.crates[name]["width"])
    for lower, upper in pairwise(tower):
        robot.execute("put", upper, lower)
    goal = robot.observe()
    robot.reset(1000)
    robot.execute("put", tower[-1], tower[0])

    run = deepsym.run(model, robot, goal)
    print(*run.steps, run.status, sep="\n")
    return robot, run


if __name__ == "__main__":
    main()
