import numpy as np
import pyarrow.parquet
import pytest

from affordance.data.log import DiscretizedSkill, Episode, Log
from affordance.io import Journal, read_log, write_log
from planner.core.errors import DeepsymError

FORMATS = ["csv", "tsv", "parquet", "jsonl"]
VARIANTS = {"push-angle-90": DiscretizedSkill("push", {"angle": 90.0})}


def generate_episodes(seed):
    """Yield all feature types, facts, frames, unobserved objects and names with delimiters."""
    rng = np.random.default_rng(seed)
    names = ["a", "b 2", "c,(d)", "7", 'é"']

    def create_observation():
        features = {
            "x": rng.normal(),
            "Colour": str(rng.choice(["red", "Red", "none", "NA"])),
            "code": str(rng.choice(["1", "02"])),
            "force": rng.normal(size=3),
            "view": np.where(rng.random((3, 4)) < 0.1, np.nan, rng.random((3, 4))),
        }
        return {name: value for name, value in features.items() if rng.random() < 0.8}

    def create_scene(**extra):
        return {name: create_observation() for name in names if rng.random() < 0.6} | extra

    def create_facts():
        atoms = [("ready",), ("near", "a", "ghost"), ("near", "b 2", "c,(d)")]
        return {"@facts": [atom for atom in atoms if rng.random() < 0.4]}

    for length in rng.integers(0, 4, size=12):
        scenes = [
            {name: create_observation() for name in names},
            *(create_scene(**create_facts()) for _ in range(length)),
        ]
        choices = [("wait",), ("push-angle-90", "a"), ("put", "b 2", "c,(d)"), ("put", "7", 'é"')]
        actions = [choices[index] for index in rng.integers(4, size=length)]
        frames = [
            [create_scene(**{"@time": index / 8}) for index in range(rng.integers(3))]
            for _ in actions
        ]
        yield Episode(scenes, actions, frames)
    yield Episode(
        [{"a": {}}, {}, {"@facts": ["ready"]}], [("push-angle-90", "a"), ("wait",)], [[{}], []]
    )


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("seed", range(3))
def test_log_round_trips(tmp_path, suffix, seed):
    log = Log.of(generate_episodes(seed), VARIANTS)
    write_log(log, tmp_path / f"log.{suffix}")
    assert read_log(tmp_path / f"log.{suffix}") == log
    assert read_log(tmp_path / f"log.{suffix}") != Log.of(generate_episodes(seed + 1), VARIANTS)


@pytest.mark.parametrize("suffix", FORMATS)
def test_log_with_only_facts_round_trips(tmp_path, suffix):
    log = Log.of([Episode([{"@facts": ["ready"]}, {"@facts": []}], [("wait",)])])
    write_log(log, tmp_path / f"log.{suffix}")
    assert read_log(tmp_path / f"log.{suffix}") == log


def test_pyarrow_reads_an_image_as_a_nested_list(tmp_path):
    image = np.arange(6.0).reshape(2, 3)
    write_log(
        Log.of([Episode([{"a": {"view": image}, "b": {"x": 1}}], [])]), tmp_path / "log.parquet"
    )
    table = pyarrow.parquet.read_table(tmp_path / "log.parquet")
    assert table["view"].to_pylist() == [image.tolist(), None]


def test_unknown_suffix_is_rejected(tmp_path):
    with pytest.raises(DeepsymError, match=r"\.csv, \.tsv, \.parquet"):
        write_log(Log.of(generate_episodes(0)), tmp_path / "log.xlsx")


def test_journal_round_trips(tmp_path):
    with Journal(tmp_path / "run.jsonl", variants=VARIANTS) as journal:
        for episode in generate_episodes(0):
            journal.add(episode)
        assert read_log(journal.path) == Log.of(generate_episodes(0), VARIANTS)


def write_journal(path):
    with Journal(path) as journal:
        journal.start({"a": {"x": 0}, "é": {"x": 5}})
        for step in (1, 2, 3):
            journal.act("push(a)")
            journal.frame({"a": {"x": step - 0.5}, "@time": 0.1})
            journal.see({"a": {"x": step}, "é": {"x": 5}}, result="done")
    return path.read_bytes()


def test_truncated_journal_keeps_its_complete_steps(tmp_path):
    content = write_journal(tmp_path / "run.jsonl")
    sizes = [*range(content.index(b"\n"), len(content), 23), content.rindex(b'"object"') + 12]
    for size in sizes:
        (tmp_path / "truncated.jsonl").write_bytes(content[:size])
        log = read_log(tmp_path / "truncated.jsonl")
        complete_lines = content[: size + 1].split(b"\n")[:-1]
        scene_count = sum(b'"a", "x"' in line and b"frame" not in line for line in complete_lines)
        positions = [log.get_scene(index)["a"]["x"] for index in range(len(log.actions))]
        assert positions == list(range(scene_count))
        assert log.actions == [("push", "a")] * (scene_count - 1) + [None]


def test_journal_never_overwrites_but_can_resume(tmp_path):
    path = tmp_path / "run.jsonl"
    content = write_journal(path)[:-9]
    path.write_bytes(content)
    with pytest.raises(DeepsymError, match="exists"):
        Journal(path)
    assert path.read_bytes() == content
    with Journal(path, resume=True) as journal:
        journal.add(Episode([{"b": {"x": 1}}, {"b": {"x": 2}}], [("push", "b")]))
    log = read_log(path)
    assert (log.names, log.episode.tolist()) == (["0", "1"], [0, 0, 0, 0, 1, 1])


def test_journal_rejects_calls_out_of_order(tmp_path):
    with (
        Journal(tmp_path / "run.jsonl") as journal,
        pytest.raises(DeepsymError, match="call start"),
    ):
        journal.act("wait")
