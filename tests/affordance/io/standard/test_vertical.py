import pytest

from affordance.data.log import Log
from affordance.io import read_log, write_log
from deepsym.storage.codec import RecordCodec
from deepsym.storage.schema import MODEL_SCHEMA

TABLE = "episode,step,action,object,x\n0,0,push(a),a,0\n0,1,,a,1\n"


@pytest.fixture
def read_with_up(read_description):
    return lambda value: read_description(f'files = "log.csv"\nup = {value}', log=TABLE)


@pytest.mark.parametrize(
    ("value", "expected"),
    [('"z"', (0, 0, 1)), ('"+Y"', (0, 1, 0)), ('"-y"', (0, -1, 0)), ("[0, -3, 4]", (0, -0.6, 0.8))],
)
def test_up_is_read_as_a_unit_vector(read_with_up, value, expected):
    assert read_with_up(value).up == expected


@pytest.mark.parametrize(
    "value", ['"w"', '""', "[]", "[0, 0, 0]", "[0, 1]", "[0, 0, nan]", '["x", 0, 0]', "1"]
)
def test_invalid_up_is_rejected(read_with_up, capture_error, value):
    message = capture_error(read_with_up, value)
    assert "log.toml: `up` cannot be" in message or "log.toml: up must be" in message


def test_up_survives_join_select_and_serialization(read_with_up, write_file, tmp_path):
    unstated = read_log(write_file("plain.csv", TABLE))
    log = Log.join([unstated, read_with_up("[1, 1, 1]")]).select([0])
    assert unstated.up is None
    assert log.up == pytest.approx([3**-0.5] * 3)
    codec = RecordCodec(MODEL_SCHEMA)
    assert codec.decode(*codec.encode(log), Log).up == log.up
    for name in ("out.csv", "out.parquet", "out.jsonl"):
        write_log(log, tmp_path / name)
        assert read_log(tmp_path / name) == log != unstated


def test_logs_with_different_up_cannot_be_joined(read_with_up, capture_error, tmp_path):
    logs = [read_with_up('"z"'), read_with_up('"y"')]
    assert "up = [0.0, 1.0, 0.0], but" in capture_error(Log.join, logs)
    for index, log in enumerate(logs):
        write_log(log, tmp_path / "written" / f"{index}.csv")
    assert "one reference frame" in capture_error(read_log, tmp_path / "written")
