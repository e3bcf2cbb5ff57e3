import bz2
import gzip
import lzma

import pytest

from affordance.io import read_log, write_log
from affordance.io.tables.sources import read_text

TABLE = "episode,step,action,object,x\n0,0,push(é),é,0\n0,1,,é,1\n"


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(("extension", "module"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma)])
def test_compressed_tables_are_read(tmp_path, write_file, suffix, extension, module):
    log = read_log(write_file("logs/day1.csv", TABLE))
    write_log(log, tmp_path / f"plain.{suffix}")
    path = write_file(
        f"logs/day2.{suffix}.{extension}",
        module.compress((tmp_path / f"plain.{suffix}").read_bytes()),
    )
    assert read_log(path) == log
    assert len(read_log(tmp_path / "logs").names) == 2


def test_corrupt_or_oversized_compressed_files_are_rejected(write_file, capture_error):
    content = gzip.compress(TABLE.encode() * 100)
    assert "cannot decompress" in capture_error(read_log, write_file("cut.csv.gz", content[:-9]))
    assert "cannot decompress" in capture_error(read_log, write_file("plain.csv.xz", TABLE))
    assert "limit of 1,000 bytes" in capture_error(
        read_text, write_file("large.csv.gz", content), 1000
    )


@pytest.mark.parametrize(
    "name", ["2.csv.zip", "2.csv.zst", "2.xlsx", "2.json", "2.mcap", "deep/2", "2.toml"]
)
def test_directory_with_a_possible_log_in_an_unsupported_format_is_rejected(
    tmp_path, write_file, capture_error, name
):
    write_file("1.csv", TABLE)
    write_file(name, 'files = "1.csv"')
    assert f"these are not tables: {name}." in capture_error(read_log, tmp_path)


def test_other_files_are_skipped_and_linked_directories_are_read(tmp_path, write_file):
    for name in (
        "README.md",
        "LICENSE",
        "plot.png",
        "cell.toml",
        ".hidden.zip",
        "~$1.csv",
        "model/model.json",
    ):
        write_file(f"logs/{name}", "other")
    write_file("logs/model/knowledge.safetensors", "other")
    write_file("logs/1.csv", TABLE)
    write_file("elsewhere/2.csv", TABLE)
    (tmp_path / "logs/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "logs/loop").symlink_to(tmp_path / "logs")
    assert len(read_log(tmp_path / "logs").names) == 2


def test_broken_symbolic_link_is_rejected(tmp_path, write_file, capture_error):
    write_file("1.csv", TABLE)
    (tmp_path / "2.csv").symlink_to(tmp_path / "unmounted")
    assert "2.csv" in capture_error(read_log, tmp_path)
