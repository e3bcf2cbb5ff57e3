import random
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import deepsym
from deepsym import Episode, Log, write_log
from deepsym.api.training_log import build_training_log
from tests.support.worlds import Blocks


def create_episodes(data_kind, count, seed, length=8):
    """Return `noisy`, `continuous` or `discrete` episodes, or discrete `single_step` ones."""
    rng = random.Random(seed)
    episodes = []
    for _ in range(count):
        state = {
            name: rng.random() if data_kind in ("noisy", "continuous") else 0.0 for name in "abc"
        }
        scenes, actions = [], []
        for _ in range(2 if data_kind == "single_step" else length + 1):
            noise_std = 0.001 if data_kind == "noisy" else 0
            scenes.append({name: {"x": x + rng.gauss(0, noise_std)} for name, x in state.items()})
            actions.append(("flip", rng.choice("abc")))
            if rng.random() < 0.8:
                state[actions[-1][1]] = 1 - state[actions[-1][1]]
        episodes.append(Episode(scenes, actions[:-1]))
    return episodes


def count_steps(log):
    return sum(map(bool, log.actions))


def apply_updates(*sources):
    """Return the training log after learning from each of `sources` in turn."""
    model = None
    for source in sources:
        log = build_training_log(source, model).log
        batch_ends = model.symbolic_model.batch_ends if model else ()
        symbolic_model = SimpleNamespace(batch_ends=(*batch_ends, len(log.names)))
        model = SimpleNamespace(log=log, symbolic_model=symbolic_model)
    return model.log


def truncate_episode(episode, start, end):
    return Episode(episode.scenes[start : end + 1], episode.actions[start:end])


DATA_KINDS = ["noisy", "continuous", "discrete", "single_step"]


@pytest.mark.parametrize("data_kind", DATA_KINDS)
def test_log_counts_once_in_any_format(tmp_path, data_kind):
    first, second = (Log.of(create_episodes(data_kind, 60, seed)) for seed in (0, 1))
    paths = [tmp_path / name for name in ("a.csv", "b.parquet", "c.jsonl")]
    for path in paths:
        write_log(second, path)
    pl.read_parquet(paths[1]).cast({"x": pl.Float32}).write_parquet(paths[1])
    expected = count_steps(first) + count_steps(second)
    assert count_steps(apply_updates(first, second, *paths, first)) == expected
    assert count_steps(apply_updates(first, [second, second, tmp_path])) == expected
    assert count_steps(apply_updates([first, *paths])) == expected


@pytest.mark.parametrize("data_kind", DATA_KINDS)
def test_only_the_new_part_of_a_extended_log_counts(data_kind):
    episodes = create_episodes(data_kind, 90, seed=2)
    snapshots = [episodes[:30], episodes[:60], episodes[:45], episodes[10:80], episodes, episodes]
    assert list(apply_updates(*snapshots).actions) == list(Log.of(episodes).actions)


@pytest.mark.parametrize("data_kind", DATA_KINDS[:3])
def test_only_the_new_steps_of_a_extended_episode_count(data_kind):
    (episode,) = create_episodes(data_kind, 1, seed=3, length=100)
    snapshots = [[truncate_episode(episode, 0, end)] for end in (40, 43, 20, 100, 100)]
    log = apply_updates(*snapshots)
    assert [action for action in log.actions if action] == list(episode.actions)
    assert len(log.names) == 3


@pytest.mark.parametrize("data_kind", DATA_KINDS[:2])
def test_shuffled_subset_is_recognized(data_kind):
    episodes = create_episodes(data_kind, 30, seed=4)
    subset = [*random.Random(0).sample(episodes, 5), truncate_episode(episodes[7], 2, 8)]
    assert apply_updates(episodes, subset) == Log.of(episodes)


def test_noisy_episode_counts_once_even_inside_one_log():
    first, second = (Log.of(create_episodes("noisy", 10, seed)) for seed in (0, 1))
    assert count_steps(apply_updates(first, Log.join([second, second]))) == 160


@pytest.mark.parametrize("data_kind", DATA_KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_independent_batches_lose_nothing(data_kind, seed):
    batches = [
        Log.of(create_episodes(data_kind, count, 10 * seed + count)) for count in (200, 61, 22, 3)
    ]
    assert apply_updates(*batches) == apply_updates(batches) == Log.join(batches)


def test_batch_that_begins_like_a_shorter_one_counts_once():
    episodes = create_episodes("single_step", 100, seed=6)
    batch = [*episodes[50:52], *episodes[:3]]
    expected = apply_updates(episodes, batch, batch[:2])
    assert apply_updates(episodes, batch, batch[:2], batch) == expected
    assert count_steps(apply_updates(episodes[50:52], episodes, episodes)) == 102


def test_chance_match_between_small_discrete_batches_is_kept():
    first, second, third = (
        [Episode([{"a": {"x": 0}}] * 2, [(skill, "a")])] for skill in ("push", "pull", "lift")
    )
    assert count_steps(apply_updates(first + second, second + third)) == 4


def test_identical_episodes_are_independent_samples(tmp_path):
    episodes = create_episodes("single_step", 80, seed=5)
    assert count_steps(apply_updates([episodes[0]] * 50, [episodes[0]] * 20)) == 70
    renumbered = replace(Log.of(episodes), names=[str(number) for number in range(80, 160)])
    assert (
        count_steps(
            apply_updates(
                [episodes[0]] * 80, replace(Log.of([episodes[0]] * 80), names=renumbered.names)
            )
        )
        == 160
    )
    for index, episode in enumerate(episodes):
        write_log(Log.of([episode]), tmp_path / f"run-{index}.csv")
        if index == 39:
            previous_log = deepsym.read_log(tmp_path)
    assert count_steps(apply_updates(tmp_path)) == 80
    assert count_steps(apply_updates(previous_log, tmp_path)) == 80


def test_update_with_nothing_new_returns_the_model(blocks_model, blocks_log, caplog):
    assert deepsym.learn(blocks_log, update=blocks_model) is blocks_model
    assert "the model is unchanged: 1500 interaction(s) were left out" in caplog.text


def test_dropping_a_step_splits_its_episode_and_drops_its_frames():
    scenes = [{"a": {"x": float(index)}} for index in range(5)]
    frames = [[{"a": {"x": index + 0.5}}] for index in range(4)]
    log, kept_scenes = Log.of([Episode(scenes, ["push(a)"] * 4, frames)]).drop_steps(
        np.array([1, 2])
    )
    expected = Log.of(
        [Episode(scenes[:2], ["push(a)"], frames[:1]), Episode(scenes[3:], ["push(a)"], frames[3:])]
    )
    assert log == replace(expected, names=["0", "0 from step 3"])
    assert kept_scenes.tolist() == [0, 1, 3, 4]


def test_learn_drops_and_reports_repeated_arguments(tmp_path):
    episodes = list(Blocks.log(200).episodes())
    first = episodes[0]
    scene = first.scenes[-1]
    episodes[0] = Episode(
        [*first.scenes, scene, scene], [*first.actions, "put(a, a)", "swap(b, b)"]
    )
    write_log(Log.of(episodes), tmp_path / "log.csv")
    assert count_steps(deepsym.read_log(tmp_path / "log.csv")) == 202
    model = deepsym.learn(tmp_path / "log.csv")
    assert model.log == Blocks.log(200)
    assert "2 interaction(s) were left out (1 of put, 1 of swap)" in model.summary.gaps[0]
    with pytest.raises(deepsym.DeepsymError, match=r"nothing to learn.*twice"):
        deepsym.learn([Episode([scene, scene], ["put(a, a)"])])
