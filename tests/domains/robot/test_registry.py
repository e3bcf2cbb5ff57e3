import sys

import pytest

from domains.puzzle import Puzzle
from domains.robot.registry import open_robot
from planner.core.errors import DeepsymError

MODULE_SOURCE = """
class Lamp:
    skills = {"switch": 0}
    def __init__(self, watts=40): self.watts = watts
    def observe(self): return {"lamp": {"watts": self.watts}}
    def execute(self, skill): pass

def create_object(): return object()
"""


@pytest.fixture
def user_module(tmp_path, monkeypatch):
    (tmp_path / "my_lamp.py").write_text(MODULE_SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    yield
    sys.modules.pop("my_lamp", None)


def test_opens_a_built_in_robot():
    assert isinstance(open_robot("puzzle", seed=3), Puzzle)


def test_opens_a_factory_in_the_working_directory(user_module):
    assert open_robot("my_lamp:Lamp", watts=60).observe() == {"lamp": {"watts": 60}}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("tabeltop", {}, "tabletop, bars, puzzle"),
        ("franka:", {}, "franka:CELL.toml"),
        ("no_such_module:make", {}, "No module named"),
        ("my_lamp.py:Lamp", {}, "my_robot:make"),
        ("./my_lamp:Lamp", {}, "my_robot:make"),
        ("my_lamp:make", {}, "it has Lamp, create_object"),
        ("my_lamp:create_object", {}, "lacks skills, observe, execute"),
        ("puzzle", {"gui": True}, "gui"),
    ],
)
def test_errors_list_the_choices(user_module, name, options, message):
    with pytest.raises(DeepsymError, match=message):
        open_robot(name, **options)


@pytest.mark.skipif(sys.platform != "linux", reason="only X needs DISPLAY")
def test_a_window_needs_a_display(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(DeepsymError, match="DISPLAY"):
        open_robot("tabletop", gui=True)


def test_only_the_physics_environments_need_pybullet_and_they_name_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pybullet", None)
    assert len(open_robot("puzzle").observe()) == 9
    with pytest.raises(DeepsymError, match=r"\[sim\]"):
        open_robot("tabletop")
