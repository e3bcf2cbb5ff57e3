"""Check that one `tabletop` log gives the same operators as a table, a time series and a ROS bag.

python -m experiments.layouts
"""

import tempfile
from pathlib import Path

import polars as pl

import deepsym
from affordance.pipeline import learn_symbolic_model
from experiments.cache import get_cached_log
from planner.core.atoms import format_atom
from tests.support.bags import create_config, get_position, open_bag_writer

FEATURES = ("x", "y", "z", "height")
SERIES_CONFIG = """
layout = "series"
files = "series.csv"
step = "step"
pattern = "{object}_{feature}"
"""
BAG_CONFIG = create_config(
    'pattern = "/objects/{object}/{feature}"\nignore = "q?"', 'repeats = "new"'
)


def select_features(episode):
    scenes = [
        {name: {feature: scene[name][feature] for feature in FEATURES} for name in scene}
        for scene in episode.scenes
    ]
    return deepsym.Episode(scenes, episode.actions)


def enumerate_steps(episode):
    """Yield each step's index, scene and action text, which is empty for the last scene."""
    action_texts = [*map(format_atom, episode.actions), ""]
    for step, (scene, action) in enumerate(zip(episode.scenes, action_texts, strict=True)):
        yield step, scene, action


def write_series(episodes, directory):
    rows = []
    for index, episode in enumerate(episodes):
        for step, scene, action in enumerate_steps(episode):
            row = {"episode": index, "time": step + 1, "step": step, "action": action}
            for name, features in scene.items():
                row |= {f"{name}_{feature}": value for feature, value in features.items()}
            rows.append(row)
    pl.DataFrame(rows, infer_schema_length=None).write_csv(directory / "series.csv")
    (directory / "series.toml").write_text(SERIES_CONFIG)


def write_bags(episodes, directory):
    for index, episode in enumerate(episodes):
        with open_bag_writer(directory, f"run{index:04}") as bag:
            for step, scene, action in enumerate_steps(episode):
                seconds = step + 1
                for name, features in scene.items():
                    bag.publish_transform(seconds, "table", name, get_position(features))
                    topic = f"/objects/{name}/height"
                    bag.publish(topic, seconds, "std_msgs/Float64", features["height"])
                bag.publish_skill(seconds, action)
    (directory / "bag.toml").write_text(BAG_CONFIG)


def main():
    log = deepsym.read_log(get_cached_log("tabletop", 0))
    episodes = [select_features(episode) for episode in log.episodes()]
    with tempfile.TemporaryDirectory() as root:
        directory = Path(root)
        write_bags(episodes, directory)
        write_series(episodes, directory)
        deepsym.write_log(deepsym.Log.of(episodes), directory / "table.csv")
        table_domain, series_domain, bag_domain = (
            learn_symbolic_model(deepsym.read_log(directory / name), 0).domain
            for name in ("table.csv", "series.toml", "bag.toml")
        )
    print(
        f"{len(table_domain.operators)} rules; the same from the series: "
        f"{series_domain == table_domain}, and from the bag: {bag_domain == table_domain}"
    )


if __name__ == "__main__":
    main()
