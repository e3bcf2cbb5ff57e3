import csv
import random
from dataclasses import replace

import pytest

from affordance.data.log import Episode, Log
from affordance.io import read_log, write_log

CHARACTERS = "=+-@'\"%,;|#()[]\\ \t\n\r\x00\xa0éaA."
SYNTAX_TOKENS = ("=1+1", "%20", "# ", "```")
VALUE_TOKENS = ("NA", "null", "007", "1.0", "1,5", "true", "Total", ', "', "Unnamed: 0", "x1")
FRAGMENTS = [*CHARACTERS, *SYNTAX_TOKENS, *VALUE_TOKENS]


def create_log(rng):
    def create_name():
        return "".join(rng.choices(FRAGMENTS, k=rng.randint(1, 3)))

    def create_term():
        return create_name().strip().lstrip("@ ").strip() or "term"

    feature = create_name().lstrip("@") or "feature"
    category = create_name().lstrip("@") or "category"
    episodes = []
    for _ in range(2):
        target, other = create_term(), create_name().lstrip("@") or "other"
        scenes = [
            {
                name: {feature: -rng.random(), category + "2": create_name()}
                for name in (target, other)
            }
            | {"@facts": [(create_term(), target)]}
            for _ in range(2)
        ]
        episodes.append(Episode(scenes, [(create_term(), target)]))
    first_name = create_name()
    second_name = rng.choice([first_name + "1", create_name() + "2"])
    return replace(Log.of(episodes), names=[first_name, second_name])


@pytest.mark.parametrize(("suffix", "separator"), [("csv", ","), ("tsv", "\t")])
def test_any_name_round_trips_and_is_not_written_as_a_formula(tmp_path, suffix, separator):
    path = tmp_path / f"log.{suffix}"
    for seed in range(60):
        log = create_log(random.Random(seed))
        write_log(log, path)
        assert read_log(path) == log, seed
        with path.open(newline="", encoding="utf-8") as file:
            cells = {cell for row in csv.reader(file, delimiter=separator) for cell in row}
        for cell in cells - {"@facts", "@categories", "@order"}:
            assert not cell.strip().startswith(tuple("=+-@")) or float(cell) < 0, seed


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize(
    "names", [["b", "a"], ["007", "7"], ["2", "1"], ["1.0", "2.0"], ["a", "Total"], ["# a", "b"]]
)
def test_episode_names_keep_their_spelling_and_order(tmp_path, names, suffix):
    episodes = [
        Episode([{"a": {"x": 0}}, {"a": {"x": 1}}], ["push(a)"]),
        Episode([{"a": {"x": 1}}], []),
    ]
    log = replace(Log.of(episodes), names=names)
    write_log(log, tmp_path / f"log.{suffix}")
    assert read_log(tmp_path / f"log.{suffix}") == log


def test_names_that_differ_only_in_case_round_trip(tmp_path):
    log = Log.of(Episode([{name: {"x": 0}}] * 2, [(name, name)]) for name in ("cup", "Cup"))
    write_log(log, tmp_path / "log.csv")
    assert read_log(tmp_path / "log.csv") == log


def test_safe_names_are_not_escaped(tmp_path):
    write_log(Log.of([Episode([{"a": {"x": -1}}] * 2, ["push(a)"])]), tmp_path / "log.csv")
    expected = "episode,step,action,object,x\n0,0,push(a),a,-1.0\n0,1,,a,-1.0\n"
    assert (tmp_path / "log.csv").read_text() == expected


def test_file_without_the_escaped_column_is_not_unescaped(tmp_path, write_file):
    write_file("old.csv", "episode,step,action,object,x\n0,0,,'=1%20,0\n0,0,,=2,0\n")
    write_log(Log.of([Episode([{"=3": {"x": 0}}], [])]), tmp_path / "new.csv")
    assert read_log(tmp_path).objects == [("=3",), ("'=1%20", "=2")]
