import pytest

from examples.own_robot import main


def test_the_example_builds_its_tower(capsys):
    robot, run = main()
    assert run.status == "reached"
    assert "fail" not in capsys.readouterr().out
    tower = sorted(robot.crates.values(), key=lambda crate: -crate["width"])
    assert [crate["z"] for crate in tower] == pytest.approx([0.02, 0.06, 0.1, 0.14])
    assert len({(crate["x"], crate["y"]) for crate in tower}) == 1
