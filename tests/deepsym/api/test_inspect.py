from dataclasses import replace

import numpy as np
import pytest

import deepsym
from tests.support.worlds import Blocks, Bottles, Kitchen


def test_counts_and_noise_are_the_worlds_own(blocks_log):
    found = deepsym.inspect(blocks_log)
    assert (found.interactions, found.episodes, found.objects_per_episode) == (1500, 75, (3, 5))
    assert [(item.name, item.arity) for item in found.skills] == [("put", 2), ("take", 1)]
    assert found.skills[1].tries == sum(
        action[0] == "take" for action in blocks_log.actions if action
    )
    features = {item.name: item for item in found.features}
    assert features["position"].noise == pytest.approx(Blocks.noise["x"], rel=0.15)
    assert features["position"].changed == sum(item.tries - item.idle for item in found.skills)
    assert (features["height"].noise, features["height"].changed) == (0, 0)
    assert features["top"].form == "a category (flat, round)"
    assert not found.gaps


def test_it_tells_which_skill_changes_what():
    changes = {item.name: set(item.changes) for item in deepsym.inspect(Kitchen.log(400)).skills}
    assert changes == {
        "serve": {"position"},
        "clear": {"position"},
        "toggle": {"power"},
        "wait": {"brownness"},
    }
    assert "tilt" in deepsym.inspect(Bottles.log(100)).skills[0].changes


def test_it_sees_images_change():
    log = deepsym.collect("puzzle", 150, workers=1)
    slid = 0
    for episode in log.episodes():
        for before, (_, cell, _), after in zip(
            episode.scenes, episode.actions, episode.scenes[1:], strict=False
        ):
            slid += np.std(after[cell]["picture"] - before[cell]["picture"]) > 0.22
    assert deepsym.inspect(log).skills[0].changes == {"picture": pytest.approx(slid, abs=3)}


def test_it_reports_what_a_log_lacks():
    scenes = [{"@facts": ["lit(a)"] * (step % 2)} for step in range(13)]
    episodes = [
        deepsym.Episode(scenes, ["toggle(a)"] * 12),
        deepsym.Episode(scenes[1:2] * 3, ["wait"] * 2),
    ]
    text = str(deepsym.inspect(episodes))
    assert "toggle was tried only 12 times" in text
    assert "toggle always changed something" in text
    assert "wait changed nothing in 2 attempts" in text


def test_it_notices_actions_logged_a_step_late():
    episodes = [
        replace(item, scenes=item.scenes[1:], actions=item.actions[:-1])
        for item in Blocks.log(400).episodes()
    ]
    assert any("step before its effect" in gap for gap in deepsym.inspect(episodes).gaps)


def test_a_log_without_actions_is_refused():
    with pytest.raises(deepsym.DeepsymError, match="no actions"):
        deepsym.inspect([deepsym.Episode([Blocks().observe()], [])])
