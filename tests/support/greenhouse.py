"""A world in inches, for goal verification.

It has every sort of by-product, and relations that look alike.
"""

import math
import random

POT_HEIGHT, SAUCER_HEIGHT, SENSOR_STD = 4.0, 0.2, 0.06


class Greenhouse:
    """Pots stand on the bench, on a thin saucer or on each other.

    Watering works only on a saucer.

    A tracked arm stops anywhere after moving a pot or, with `arm_hovers`, above that pot. Its
    odometer counts the distance. A moved pot gets any heading. With `has_occlusion`, a pot under
    another is not seen.
    """

    simulated = True

    def __init__(self, seed=0, pot_count=3, has_occlusion=False, arm_hovers=False):
        self.skills = {"seat": 2, "unseat": 1, "water": 1, "drain": 1}
        self.pot_count, self.has_occlusion, self.arm_hovers = pot_count, has_occlusion, arm_hovers
        self.reset(seed)

    def reset(self, seed):
        self.rng, self.sensor_rng = random.Random(seed), random.Random(f"sensor {seed}")
        self.objects, self.supports, self.executed = {}, {}, []
        for index in range(2):
            self.objects[f"saucer{index}"] = {
                "type": "saucer",
                **self.sample_pose(SAUCER_HEIGHT / 2),
            }
        for index in range(self.pot_count):
            self.objects[f"pot{index}"] = {
                "type": "pot",
                "moisture": 12.0,
                **self.sample_pose(POT_HEIGHT / 2),
            }
        self.objects["arm"] = {"x": 0.0, "y": 0.0, "z": 20.0, "odometer": 0.0}

    def sample_pose(self, height):
        while True:
            x, y = self.rng.uniform(0, 48), self.rng.uniform(0, 30)
            if all(
                math.dist((x, y), (other["x"], other["y"])) > 5 for other in self.objects.values()
            ):
                return {"x": x, "y": y, "z": height, **self.sample_rotation()}

    def sample_rotation(self):
        half_angle = self.rng.uniform(-math.pi, math.pi) / 2
        return {"qx": 0.0, "qy": 0.0, "qz": math.sin(half_angle), "qw": math.cos(half_angle)}

    def observe(self):
        is_hidden = {
            name: self.has_occlusion and name.startswith("pot") for name in self.supports.values()
        }
        return {
            name: features
            | {axis: self.sensor_rng.gauss(features[axis], SENSOR_STD) for axis in "xyz"}
            for name, features in self.objects.items()
            if not is_hidden.get(name)
        }

    def allows(self, skill, *names):
        return names[0].startswith("pot") and "arm" not in names

    def execute(self, skill, name, support=None):
        self.executed.append((skill, name, support))
        pot, is_covered = self.objects[name], name in self.supports.values()
        if skill == "seat" and not is_covered and support not in self.supports.values():
            base = self.objects[support]
            height = (
                base["z"]
                + (POT_HEIGHT + (POT_HEIGHT if base["type"] == "pot" else SAUCER_HEIGHT)) / 2
            )
            x, y = self.rng.gauss(base["x"], 0.1), self.rng.gauss(base["y"], 0.1)
            self.supports[name] = support
            self.move(pot, {"x": x, "y": y, "z": height, **self.sample_rotation()})
        elif skill == "unseat" and not is_covered and self.supports.pop(name, None):
            self.move(pot, self.sample_pose(POT_HEIGHT / 2))
        elif skill == "water" and self.supports.get(name, "").startswith("saucer"):
            pot["moisture"] = self.rng.gauss(70, 2)
        elif skill == "drain":
            pot["moisture"] = 12.0

    def move(self, pot, pose):
        arm = self.objects["arm"]
        arm["odometer"] += math.dist((arm["x"], arm["y"]), (pose["x"], pose["y"]))
        pot.update(pose)
        stop = pose if self.arm_hovers else self.sample_pose(0)
        arm.update(x=stop["x"], y=stop["y"])

    def get_state(self):
        wet_pots = {
            name for name, features in self.objects.items() if features.get("moisture", 0) > 40
        }
        return dict(self.supports), wet_pots

    def build_task(self, seed, actions=None):
        """Return the scene and the true state after `actions`, or after random ones, and go back to
        the start.
        """
        self.reset(seed)
        rng, names = random.Random(seed), [name for name in self.objects if name != "arm"]
        for action in actions or ():
            self.execute(*action)
        while actions is None and (len(self.executed) < 15 or not self.supports):
            skill = rng.choice(["seat", "seat", "unseat", "water"])
            arguments = rng.sample(names, self.skills[skill])
            if self.allows(skill, *arguments):
                self.execute(skill, *arguments)
        has_occlusion, self.has_occlusion = self.has_occlusion, False
        goal, expected_state = self.observe(), self.get_state()
        self.has_occlusion = has_occlusion
        self.reset(seed)
        return goal, expected_state
