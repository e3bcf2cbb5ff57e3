import csv
import io
import json
import re

import numpy as np
import polars as pl
import pytest

from affordance.data.log import Episode, Log
from affordance.io import read_log
from affordance.io.tables.records import convert_dataframe
from affordance.io.tables.sources import concatenate_tables

REFERENCE_CSV = """episode,step,action,object,x,width,colour
0,0,"put(a, b)",a,0.41,0.04,red
0,0,"put(a, b)",b,-0.55,1.125,blue
0,1,,a,-0.55,0.04,red
0,1,,b,-0.55,1.125,blue
1,0,poke(b),b,0.5,,none
1,1,,b,0.75,,none
"""
A, B = {"x": 0.41, "width": 0.04, "colour": "red"}, {"x": -0.55, "width": 1.125, "colour": "blue"}
EXPECTED_LOG = Log.of(
    [
        Episode([{"a": A, "b": B}, {"a": A | {"x": -0.55}, "b": B}], ["put(a, b)"]),
        Episode([{"b": {"x": x, "colour": "none"}} for x in (0.5, 0.75)], ["poke(b)"]),
    ]
)
HEADER, *ROWS = REFERENCE_CSV.splitlines()
CELLS = list(csv.reader(io.StringIO(REFERENCE_CSV)))
MINIMAL_HEADER = "episode,step,action,object,x\n"


def format_csv(separator, format_cell=str, rows=CELLS):
    content = io.StringIO()
    csv.writer(content, delimiter=separator).writerows([map(format_cell, row) for row in rows])
    return content.getvalue()


def use_decimal_comma(cell):
    return cell.replace(".", ",")


EQUIVALENT_TABLES = {
    "clean": REFERENCE_CSV,
    "semicolons and decimal commas": format_csv(";", use_decimal_comma),
    "quoted decimal commas": format_csv(",", use_decimal_comma),
    "tabs": format_csv("\t"),
    "bars": format_csv("|"),
    "aligned with spaces": "\n".join(
        " " + "".join(f"{cell or 'NA':12}" for cell in row) for row in CELLS
    ),
    "spaces after commas": re.sub(r",(?! )", ", ", REFERENCE_CSV),
    "byte-order mark": "\ufeff" + REFERENCE_CSV,
    "old line ends": REFERENCE_CSV.replace("\n", "\r"),
    "title": "Log of the arm, by episode; day 3\n\n,,,\n" + REFERENCE_CSV,
    "empty rows": REFERENCE_CSV.replace("\n", "\n\n,,,,,,\n  \n"),
    "trailing commas": "\n".join(
        [HEADER, *(row + "," * (index % 3) for index, row in enumerate(ROWS))]
    ),
    "header in capitals": REFERENCE_CSV.replace(
        "episode,step,action,object,x", "Episode, STEP ,Action,Object,X"
    ),
    "header as a comment": "# " + REFERENCE_CSV + "# the end\n",
    "joined files": "\n".join([HEADER, *ROWS[:4], HEADER, *ROWS[4:]]),
    "code fence": f"```csv\n{REFERENCE_CSV}```\n",
    "numbered rows": "\n".join(
        f"{index or ''},{line}" for index, line in enumerate([HEADER, *ROWS])
    ),
    "whole numbers with a point": re.sub(r"(?m)^(\d),(\d)", r"\1.0,\2.0", REFERENCE_CSV),
    "words for empty cells": REFERENCE_CSV.replace(",,none", ",-inf,none").replace(",,", ",NaN,"),
    "rows and columns reversed": format_csv(
        ",", rows=[row[::-1] for row in [CELLS[0], *CELLS[:0:-1]]]
    ),
    "lisp and an action stated once": REFERENCE_CSV.replace('"put(a, b)",a', "(put a b),a").replace(
        '"put(a, b)"', ""
    ),
    "reserved columns": "\n".join(
        [HEADER + ",result,@note,time,frame", *(row + ",ok,so so,3,0" for row in ROWS)]
    ),
}


@pytest.mark.parametrize("variation", EQUIVALENT_TABLES)
def test_equivalent_tables_give_the_same_log(write_file, variation):
    assert read_log(write_file("log.csv", EQUIVALENT_TABLES[variation].encode())) == EXPECTED_LOG


def test_tables_in_memory_and_in_other_formats(write_file):
    dataframe = pl.read_csv(REFERENCE_CSV.encode())
    json_with_nan = "\n\n".join(
        json.dumps(row | {"width": row["width"] or np.nan}) for row in dataframe.to_dicts()
    )
    records = [
        row | {"action": ("put", "a", "b")} if row["action"] == "put(a, b)" else row
        for row in dataframe.to_dicts()
    ]
    sources = [
        dataframe,
        dataframe.lazy(),
        records,
        csv.DictReader(io.StringIO(REFERENCE_CSV)),
        EXPECTED_LOG,
        EXPECTED_LOG.episodes(),
        [dataframe[:4], dataframe[4:]],
    ]
    for source in [*sources, write_file("log.jsonl", json_with_nan)]:
        assert read_log(source) == EXPECTED_LOG


def test_pandas_dataframe_is_read():
    dataframe = pytest.importorskip("pandas").read_csv(io.StringIO(REFERENCE_CSV))
    assert read_log(dataframe) == read_log(dataframe.set_index(["episode", "step"])) == EXPECTED_LOG


def test_categorical_dtype_keeps_numbers_as_categories():
    rows = {"episode": 0, "step": 0, "action": None, "object": ["a"], "kind": ["2"]}
    dataframes = (
        pl.DataFrame(rows).cast({"kind": pl.Categorical}),
        pytest.importorskip("pandas").DataFrame(rows).astype("category"),
    )
    assert [read_log(dataframe).get_scene(0) for dataframe in dataframes] == [
        {"a": {"kind": "2"}}
    ] * 2


def test_file_list_glob_and_directory_give_the_same_log(write_file, tmp_path):
    csv_path = write_file("logs/one.csv", "\n".join([HEADER.replace("width", "width "), *ROWS[:4]]))
    parquet_path = tmp_path / "logs" / "two.parquet"
    pl.read_csv(REFERENCE_CSV.encode())[4:].rename({"colour": "Colour"}).write_parquet(parquet_path)
    assert (
        read_log([parquet_path, csv_path])
        == read_log(tmp_path / "logs" / "*")
        == read_log(str(tmp_path / "logs"))
        == EXPECTED_LOG
    )


def test_images_with_different_dtypes_are_concatenated_as_arrays(tmp_path):
    images = np.arange(8.0).reshape(2, 2, 2)
    dtypes = [
        pl.Array(pl.Float32, (2, 2)),
        pl.List(pl.Array(pl.Float32, 2)),
        pl.List(pl.List(pl.Float64)),
    ]
    dataframes = [
        pl.DataFrame(
            {"episode": index, "step": [0, 1], "action": ["look(a)", ""], "object": "a"}
        ).with_columns(view=pl.Series(images.tolist()).cast(dtype))
        for index, dtype in enumerate(dtypes)
    ]
    for index, dataframe in enumerate(dataframes):
        dataframe.write_parquet(tmp_path / f"{index}.parquet")
    assert concatenate_tables(list(map(convert_dataframe, dataframes)))["view"].dtype.is_nested()
    assert np.array_equal(
        read_log(tmp_path).observations.columns["view"], np.tile(images, (3, 1, 1))
    )


def test_files_that_reuse_an_episode_name_hold_different_episodes(write_file):
    log = read_log([write_file("day10.csv", REFERENCE_CSV), write_file("day2.csv", REFERENCE_CSV)])
    assert log.names == ["day2.csv:0", "day2.csv:1", "day10.csv:0", "day10.csv:1"]


def test_missing_step_or_action_splits_the_episode(write_file):
    rows = [
        "0,0,go(a),a,0",
        "0,1,go(a),a,1",
        "0,3,go(a),b,3",
        "0,4,,b,4",
        "0,5,go(b),b,5",
        "0,6,go(b),b,6",
    ]
    log = read_log(write_file("log.csv", MINIMAL_HEADER + "\n".join(rows)))
    assert log.names == ["0", "0 from step 3", "0 from step 5"]
    assert log.actions == [("go", "a"), None, ("go", "a"), None, ("go", "b"), None]
    assert log.objects == [("a", "b")] * 3


def test_frames_and_facts(write_file):
    table = """
        episode;step;frame;time;action;object;x;@facts
        run;0;;2024-03-01 10:00:00;go(a);a;0;"ready; near(a, b)"
        run;0;2;2024-03-01 10:00:01.5;;a;0.7;
        run;0;1;2024-03-01T11:00:01+01:00;go(a);a;0.3;
        run;1;0;;;a;1;(near b a) (done)
        run;1;;;;;;warm
    """
    log = read_log(write_file("log.csv", table))
    assert log.get_frames(0) == [{"a": {"x": 0.3}, "@time": 1}, {"a": {"x": 0.7}, "@time": 1.5}]
    assert log.facts == [
        {("ready",), ("near", "a", "b")},
        {("near", "b", "a"), ("done",), ("warm",)},
    ]


def test_printed_vectors_and_booleans_are_parsed(write_file):
    log = read_log(
        write_file(
            "log.csv",
            'episode,step,action,object,v,on\n0,0,,a,[ 1.  -2.5],True\n0,0,,b,"[3, nan]",false',
        )
    )
    np.testing.assert_array_equal(log.observations.columns["v"], [[1, -2.5], [3, np.nan]])
    assert log.observations.columns["on"].tolist() == [1, 0]


@pytest.mark.parametrize("cell", ["[[1,2],[3,4]]", "[[1 2] [3 4]]", "[[1e0, 2.0], [3, 4]]"])
def test_images_are_parsed_from_text(write_file, cell):
    rows = f'0,0,,a,"[[0.5, null], [NaN, -inf]]"\n0,0,,b,NA\n0,0,,c,[]\n0,0,,d,"{cell}"'
    path = write_file("log.csv", "episode,step,action,object,view\n" + rows)
    views = read_log(path).observations.columns["view"]
    np.testing.assert_array_equal(
        views.reshape(4, 4), [[0.5] + [np.nan] * 3, *[[np.nan] * 4] * 2, [1, 2, 3, 4]]
    )


@pytest.mark.parametrize(
    "cell", ["[[1,2,3],[4]]", "[1,2,3,4]", "[[1,2],[3,]]", "[[1,2],[3,4 5]]", "7"]
)
def test_error_names_the_line_of_a_malformed_image(write_file, capture_error, cell):
    rows = f'0,0,,a,"[[1,2],[3,4]]"\n0,0,,b,"{cell}"'
    path = write_file("log.csv", "episode,step,action,object,view\n" + rows)
    assert "line 3: 'view'" in capture_error(read_log, path)


@pytest.mark.parametrize(
    ("rows", "fragments"),
    [
        ("0,0,go(c),a,1\n0,1,,b,1", ["line 2", "'c'", "objects are: a, b"]),
        ("0,0,go(a),a,1\n0,1,go,a,1\n0,2,,a,1", ["line 3", "'go' 0 object", "line 2"]),
        ("0,0,,a,1\n\n0,0,,a,1", ["line 4", "'a' in episode 0, step 0 repeats", "line 2"]),
        ("0,0,go(a),a,1\n0,0,go(b),b,1", ["line 3", "go(b), but go(a)", "line 2"]),
        ("0,0,go(a,a,1", ["line 2", "name(a, b)"]),
        ("0,0,put(a, b),a,1", ["line 2", "cell 6", "quotes"]),
        ('0,0,"go(a),a,1\n0,1,,a,1', ["line 2", "quote is not closed"]),
        ('0,0,,"a\nb",1\n0,0,,b,2\n0,0,,c,lost', ["line 5", "mixes numbers and text", "'lost'"]),
        ("0,0,,a,0.5 m", ["line 2", "without its unit"]),
        ('0,0,,a,"1,250"', ["line 2", "fraction or thousands"]),
        ('0,0,,a,"1.250,5"', ["line 2", "thousands separators"]),
        ("0,0,,a,left", ["line 2", "must be a number"]),
        ("0,0.5,,a,1", ["line 2", "whole number"]),
        ("0,0,,a,1\n,1,,a,1", ["line 3", "'episode' is empty"]),
        ("0,0,,,1", ["line 2", "no object"]),
        ("0,0,go,a,1\n0,1,Go,a,1\n0,2,,a,1", ["line 3", "'Go' here, but 'go'"]),
        ("0,0,go,a,1\n0,1,,A,1", ["line 3", "'A' here, but 'a'"]),
        ("0,0,go,é,1\n0,1,,e\u0301,1", ["line 3", "Spell both alike"]),
        ("0,0,go,a,1\n0,10,go,a,1\n0,20,,a,1", ["line 3", "count up by 1"]),
        ("0,0,,a,1\n0,1,go,a,2\n0,2,go,a,3", ["line 4", "on the step before"]),
        ("", ["has no rows"]),
        ("\n".join(f"0,0,,o{n},1" for n in range(101)), ["limit of 100"]),
    ],
)
def test_error_names_the_file_and_line(write_file, capture_error, rows, fragments):
    message = capture_error(read_log, write_file("log.csv", MINIMAL_HEADER + rows))
    assert all(fragment in message for fragment in ["log.csv", *fragments]), message


@pytest.mark.parametrize(
    ("name", "content", "fragments"),
    [
        (
            "log.csv",
            "episode,step,skill,object\n0,0,go,a",
            ["no column 'action'", "episode, step, skill, object"],
        ),
        ("log.csv", "episode,step,action,object,x,X\n0,0,,a,1,2", ["two columns named 'x'"]),
        (
            "log.csv",
            "episode,step,action,object,c\n0,0,,a,red\n0,0,,b,Red",
            ["line 3", "'Red' here, but 'red'"],
        ),
        (
            "log.csv",
            "episode,step,action,object,c\n0,0,,a," + "w" * 201,
            ["line 2", "limit of 200"],
        ),
        ("log.csv", "episode,step,action,object,@facts\n0,0,,a,on(a)*", ["line 2", "name(a, b)"]),
        (
            "log.csv",
            "episode,step,action,object,v\n0,0,,a," + "[" * 50_000,
            ["line 2", "list of numbers"],
        ),
        ("log.csv", ",".join(map(str, range(5001))), ["limit of 5,000"]),
        ("log.csv", REFERENCE_CSV.encode("utf-16"), ["UTF-8"]),
        ("log.csv", "", ["empty"]),
        ("log.xlsx", "?", [".csv, .tsv"]),
        ("log.parquet", "not Parquet at all", ["as Parquet"]),
        ("log.jsonl", '{"episode": 0}\n{"episode": \n{"episode": 1}', ["line 2", "JSON"]),
        ("log.jsonl", '{"episode": 0}\n[1]\n', ["line 2", "maps column names"]),
        ("log.jsonl", '{"v": ' + "[" * 900 + "]" * 900 + "}\n", ["line 1", "nested"]),
        ("log.jsonl", '{"v": ' * 50_000 + "1" + "}" * 50_000 + "\n", ["line 1", "nested"]),
        ("log.jsonl", '{"v": ' + "[" * 16 + "]" * 16 + "}\n", ["line 1", "limit of 16"]),
        ("log.jsonl", '{"v": ' + "[" * 15 + '"[{"' + "]" * 15 + "}\n", ["no objects or skills"]),
    ],
    ids=range(17),
)
def test_invalid_file_is_rejected(write_file, capture_error, name, content, fragments):
    message = capture_error(read_log, write_file(name, content))
    assert all(fragment in message for fragment in [name, *fragments]), message


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_error_names_both_image_shapes(tmp_path, capture_error, suffix):
    views = [np.eye(2).tolist(), None, np.ones((2, 3)).tolist()]
    dataframe = pl.DataFrame(
        {"episode": 0, "step": 0, "action": None, "object": list("abc"), "view": views}
    )
    path = tmp_path / f"log.{suffix}"
    write_table = dataframe.write_parquet if suffix == "parquet" else dataframe.write_ndjson
    write_table(path)
    assert re.search(
        r" 3: 'view' is an image of 2 x 3 here, but an image of 2 x 2 at .* 1\.",
        capture_error(read_log, path),
    )


@pytest.mark.parametrize(
    ("first", "second"), [(1.5, "wide"), ([1, 2], 3), (3, [1]), ([1], "wide"), (1, {"a": 1})]
)
def test_feature_with_two_types_is_rejected_in_json_and_records(
    write_file, capture_error, first, second
):
    rows = [
        {"episode": 0, "step": 0, "action": None, "object": name, "v": value}
        for name, value in (("a", first), ("b", second))
    ]
    assert "'v'" in capture_error(
        read_log, write_file("log.jsonl", "\n".join(map(json.dumps, rows)))
    )
    assert "'v'" in capture_error(read_log, rows)


@pytest.mark.parametrize(
    "override",
    [
        {},
        {"x2": 7},
        {"x1": 0.5},
        {"late": "red"},
        {"kind": 2.5},
        {"v": [1, 2]},
        {"@facts": ["ready"]},
    ],
)
def test_json_line_outside_the_schema_sample_is_read_exactly(write_file, monkeypatch, override):
    monkeypatch.setattr("affordance.io.tables.json_lines._SCHEMA_SAMPLE_SIZE", 4)
    default_row = {"episode": 0, "action": "go", "object": "a", "x1": 1, "kind": "3", "late": None}
    rows = [default_row | {"step": step} | (override if step == 7 else {}) for step in range(10)]
    assert read_log(write_file("log.jsonl", "\n".join(map(json.dumps, rows)))) == read_log(rows)


def test_joint_recording_is_rejected_for_lacking_objects_and_skills(capture_error):
    dataframe = pl.DataFrame(
        {"action": [[0.1, 0.2]], "observation.state": [[0.1, 0.2]], "episode_index": [0]}
    )
    assert "no objects or skills" in capture_error(read_log, dataframe)


def test_missing_file_error_lists_the_directory(write_file, capture_error):
    assert "holds: log.csv" in capture_error(
        read_log, write_file("log.csv", REFERENCE_CSV).with_name("lgo.csv")
    )
