"""Tests that need no arm: the cell file, the pose cache and the dry run."""

import math
import re
import sys
from pathlib import Path

import pytest

from domains.franka import open_cell
from domains.franka.cell_file import read_settings
from domains.franka.pose_cache import PoseCache
from domains.franka.settings import Settings
from planner.core.errors import DeepsymError

MINIMAL_CONFIG = 'address = "127.0.0.1"\ndry_run = true\nperception = "cell_perception:perceive"\n'
BLOCK = {"x": 0.45, "y": 0.0, "z": 0.02, "width": 0.04, "height": 0.04}


@pytest.fixture
def dry_cell(write_cell_file, monkeypatch):
    """A cell whose clock is `cell.now`. franky cannot be imported, so it cannot connect."""
    monkeypatch.setitem(sys.modules, "franky", None)
    cell = open_cell(write_cell_file(), dry_run=True)
    cell.now, cell.pose_cache.clock = 0.0, lambda: cell.now
    return cell


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('perception = "cell_perception:perceive"', "address is missing, and has no default"),
        (MINIMAL_CONFIG.replace("127.0.0.1", " "), "address is empty"),
        ('address = "127.0.0.1"\ndry_run = true', "give either perception"),
        (MINIMAL_CONFIG + "sped = 1", "unknown key sped"),
        (
            MINIMAL_CONFIG + "[limits]\nsped = 0.1",
            "unknown key limits.sped. The keys there are: x, y, z, speed",
        ),
        (MINIMAL_CONFIG + "[limits]\nspeed = 0.1\nSpeed = 1", "given twice"),
        (
            MINIMAL_CONFIG + "[limits]\nspeed = 200",
            "[limits] speed must be above 0 and at most 1, not 200",
        ),
        (MINIMAL_CONFIG + "[limits]\nforce = 0", "force must be above 0"),
        (MINIMAL_CONFIG + "[limits]\ngrip_force = 20", "the Franka Hand applies at least 30 N"),
        (MINIMAL_CONFIG + "[limits]\nforce = inf", "limits.force must be a finite number"),
        (MINIMAL_CONFIG + "[limits]\nforce = false", "limits.force must be a finite number"),
        (MINIMAL_CONFIG + "[limits]\nspeed = 0,1", "is not TOML"),
        (MINIMAL_CONFIG + "[limits]\nx = [250, 750]", "in metres"),
        (MINIMAL_CONFIG + "[limits]\nx = [0.7, 0.3]", "[low, high]"),
        (MINIMAL_CONFIG + "[limits]\nx = [0.7]", "limits.x must be a list of 2 numbers"),
        (MINIMAL_CONFIG + "limits = 3", "limits must be a section"),
        (MINIMAL_CONFIG + "[table]\nz = 0.05", "start it at 0.060 or above"),
        (MINIMAL_CONFIG + "[table]\nx = [0.7, 1.0]", "table.x and limits.x must overlap"),
        (MINIMAL_CONFIG + "park = [0, 0, 0.3]", "park is outside the workspace"),
        (MINIMAL_CONFIG + 'skills = ["throw"]', "choose among stack, unstack"),
        (
            MINIMAL_CONFIG.replace(":perceive", ":percieve"),
            "cannot find 'cell_perception:percieve'",
        ),
        (MINIMAL_CONFIG.replace(":perceive", ""), "is not a function"),
        (MINIMAL_CONFIG + "x = " + "[" * 5000, "is not TOML"),
        (MINIMAL_CONFIG + "#" * 1_000_000, "at most 1,000,000 bytes"),
    ],
    ids=lambda text: text[-30:],
)
def test_an_invalid_file_raises_a_specific_error(tmp_path, perception, text, message):
    path = tmp_path / "cell.toml"
    path.write_text(text)
    with pytest.raises(DeepsymError, match=r"cell\.toml") as raised:
        open_cell(path, dry_run=True)
    assert message in str(raised.value)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    clean_path, windows_path = tmp_path / "clean.toml", tmp_path / "windows.toml"
    clean_path.write_text(MINIMAL_CONFIG + "[limits]\nforce = 10.0\n")
    windows_path.write_text(MINIMAL_CONFIG + "[Limits]\nFORCE = 10\n", "utf-8-sig", newline="\r\n")
    assert read_settings(windows_path) == read_settings(clean_path)
    assert read_settings(windows_path).limits.force == 10


def test_the_manual_shows_the_actual_defaults_and_a_valid_tracker(tmp_path):
    manual = (Path(__file__).parents[3] / "docs" / "robots.md").read_text()
    default_config, marker_config = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    path = tmp_path / "cell.toml"
    path.write_text(default_config)
    settings = read_settings(path)
    assert settings == Settings(settings.address, settings.perception)
    path.write_text(marker_config)
    assert sorted(read_settings(path).markers.objects) == ["blue", "red"]


def test_perception_is_found_beside_the_file(tmp_path, perception):
    (tmp_path / "beside_the_cell.py").write_text(f"def perceive(): return {{'a': {BLOCK}}}")
    (tmp_path / "cell.toml").write_text(
        MINIMAL_CONFIG.replace("cell_perception", "beside_the_cell")
    )
    assert open_cell(tmp_path / "cell.toml").observe() == {"a": BLOCK}


def test_a_dry_run_prints_its_moves(dry_cell, capsys):
    assert list(dry_cell.execute("stack", "a", "b"))
    steps = [line.split()[2] for line in capsys.readouterr().err.splitlines()]
    assert steps == ["open", "move", "move", "grasp", "move", "move", "move", "open", "move"]


@pytest.mark.parametrize(
    "override", [None, {"x": math.nan}, {"z": math.inf}, {"height": None}, {"qw": math.nan}]
)
def test_a_hidden_object_keeps_its_pose_for_a_time_and_is_then_declined(
    dry_cell, perception, capsys, caplog, override
):
    last_features = dry_cell.observe()["b"]
    perception.overrides["b"], dry_cell.now = override, 9.9
    assert dry_cell.observe()["b"] == last_features
    assert dry_cell.allows("stack", "a", "b")
    dry_cell.now = 10.1
    assert "b" not in dry_cell.observe()
    assert not dry_cell.allows("stack", "a", "b")
    assert list(dry_cell.execute("stack", "a", "b")) == []
    assert "dry run" not in capsys.readouterr().err
    assert "no fresh position and size for b" in caplog.text


def test_an_expired_object_remains_an_obstacle(dry_cell, perception):
    perception.overrides["b"] = {"height": 0.3, "z": 0.15, "y": 0.2}
    dry_cell.observe()
    perception.overrides["b"], dry_cell.now = None, 60
    assert list(dry_cell.execute("poke", "a"))
    assert dry_cell.arm.get_pose().z > 0.3


def test_an_object_moved_while_occluded_loses_its_pose_and_covers_its_support(dry_cell, perception):
    dry_cell.observe()
    perception.overrides["a"] = None
    assert list(dry_cell.execute("stack", "a", "b"))
    assert "a" not in dry_cell.observe()
    assert not dry_cell.allows("poke", "b")


def test_objects_are_set_down_inside_the_workspace(write_cell_file, perception):
    perception.overrides["a"] = {"y": 0.08, "z": 0.06}
    cell = open_cell(write_cell_file({"y": [0.05, 0.25]}), dry_run=True)
    for _ in range(10):
        assert list(cell.execute("unstack", "a"))
        assert cell.arm.get_pose().y > 0.05


def test_an_observation_is_timestamped_at_its_start():
    now = [0.0]

    def perceive_slowly():
        now[0] += 2
        return {"a": BLOCK}

    assert PoseCache(perceive_slowly, 1.0, lambda: now[0]).observe() == {}


@pytest.mark.parametrize("scene", [[BLOCK], {"a": (0.4, 0, 0)}, {"a": {"x": "0.4"}}])
def test_a_malformed_scene_is_rejected(scene):
    with pytest.raises(DeepsymError, match=r"scene maps|perception must"):
        PoseCache(lambda: scene, 1.0).observe()
