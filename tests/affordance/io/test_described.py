import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from affordance.data.log import DiscretizedSkill, Episode, Log
from affordance.io import read_log

TRIALS_CONFIG = """
layout = "trials"
files = "trials.csv"
[objects.tool]
name = "tool"
[objects.target]
name = "target"
before = { x = "x0" }
after = { x = "x1" }
"""
TRIAL_ROWS = "action,tool,target,x0,x1\ndraw,rake,ball,0.5,0.25\npush,rod,ball,0.5,0.75"
SERIES_CONFIG = 'layout = "series"\nfiles = "series*.csv"\npattern = "{object}_{feature}"\n'


def format_series(*labels):
    """A series in which x is the row's number, and time is half of it."""
    return "time,action,a_x\n" + "\n".join(
        f"{row / 2},{label},{row}" for row, label in enumerate(labels)
    )


def summarize_episodes(log):
    """For each episode: its scenes' x, its skills, and its frames' x."""
    return [
        (
            [scene["a"]["x"] for scene in episode.scenes],
            [action[0] for action in episode.actions],
            [frame["a"]["x"] for frames in episode.frames for frame in frames],
        )
        for episode in log.episodes()
    ]


def test_trials_without_a_header_with_codes_and_a_side_table(write_file):
    write_file("data/rake/eff.txt", "rake  ball 3 0.5 17 0.25\r\n")
    write_file("data/rod/eff.txt", " rod\tball 4.0 0.5 18 0.75 \n rod ball 0 1 1 1\n")
    write_file(
        "views.txt",
        "v rake 1 bent\nv rake 2 bent\nv rod 5 straight\nv ball NA round\nv spare 9 odd\n",
    )
    file_keys = 'files = "data/*/eff.txt"\n'
    file_keys += 'columns = ["tool", "target", "code", "x0", "u", "x1"]\nignore = "u"'
    sections = """
        [action]
        column = "code"
        codes = { 0 = "", 3 = "draw", 4 = "push(target)" }
        [side]
        files = "views.txt"
        columns = ["tag", "object", "length", "form"]
        ignore = ["tag"]
    """
    log = read_log(
        write_file("log.toml", TRIALS_CONFIG.replace('files = "trials.csv"', file_keys) + sections)
    )
    rake, rod = {"length": 1.5, "form": "bent"}, {"length": 5, "form": "straight"}
    assert log == Log.of(
        [
            Episode(
                [{"rake": rake, "ball": {"x": x, "form": "round"}} for x in (0.5, 0.25)],
                ["draw(rake, ball)"],
            ),
            Episode(
                [{"rod": rod, "ball": {"x": x, "form": "round"}} for x in (0.5, 0.75)],
                ["push(ball)"],
            ),
        ]
    )


def test_effects_appear_only_after_the_action_and_keys_name_the_objects(read_description):
    description = """
        Layout = "Trials"
        files = "trials.csv"
        episode = "id"
        categories = "top_kind"
        [action]
        skill = "put"
        objects = ["top", "base"]
        [objects.base]
        name_as = "name"
        [objects.top]
        features = { kind = "top_kind" }
        effects = ["speed", "fate"]
    """
    log = read_description(
        "\ufeff" + description, trials="Day 3\nID;Top_Kind;Speed;Fate\nt7;2;0,5;fell"
    )
    assert (log.names, log.actions) == (["t7"], [("put", "top", "base"), None])
    assert log.get_scene(0) == {"base": {"name": "base"}, "top": {"kind": "2"}}
    assert log.get_scene(1)["top"] == {"kind": "2", "speed": 0.5, "fate": "fell"}


def test_the_standard_table_under_other_names(read_description):
    description = """
        files = "log.csv"
        episode = "run"
        step = "n"
        object = "item"
        time = "ms"
        time_unit = "ms"
        decimal = ","
        ignore = "debug*"
        features = { x = "px" }
        action = { column = "skill", objects = ["on", "with"] }
    """
    table = "run;n;frame;ms;skill;on;with;item;px;debug1\n"
    table += "0;0;;100;go;a;;a;1,250;?\n0;0;1;600;;;;a;2;\n0;1;;;;;;a;3;"
    scenes = [{"a": {"x": 1.25}}, {"a": {"x": 3}}]
    assert read_description(description, log=table) == Log.of(
        [Episode(scenes, ["go(a)"], [[{"a": {"x": 2}, "@time": 0.5}]])]
    )


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("", [([1, 5, 6, 8], ["go", "go", "turn"], [2, 7])]),
        ("cut_off = true", [([1, 5, 6], ["go", "go"], [2])]),
        ('idle = "reset"', [([1, 3], ["go"], [2]), ([5, 6, 8], ["go", "turn"], [7])]),
    ],
)
def test_a_series_is_segmented_where_its_skill_changes(read_description, keys, expected):
    table = format_series("", "go", "go", "", "", "go", "turn", "turn", "turn")
    assert summarize_episodes(read_description(SERIES_CONFIG + keys, series=table)) == expected


def test_each_file_is_an_episode_and_rows_are_sorted_by_time(read_description):
    header, *rows = format_series("go", "go", "turn", "", "").splitlines()
    log = read_description(
        SERIES_CONFIG + "cut_off = true",
        series10="\n".join([header, *rows[::-1]]),
        series9=format_series("go", "turn"),
    )
    assert log.names == ["series9.csv", "series10.csv"]
    assert summarize_episodes(log) == [([0, 1], ["go"], []), ([0, 2, 3], ["go", "turn"], [1])]
    assert log.frame_table.time.tolist() == [0.5]


@pytest.mark.parametrize(
    "intervals",
    [
        "start,end,action\n1.6,2.4,turn\n0.1,1.0,go",
        "start,action\n0,go\n1,\n1.5,turn\n2.5,",
        "episode,start,end,action\nseries,0,1,go\nseries.csv,1.5,2.5,turn",
    ],
)
def test_a_table_of_intervals_segments_as_a_column_does(read_description, intervals):
    table = format_series("go", "go", "", "turn", "turn", "", "")
    interval_log = read_description(
        SERIES_CONFIG + '[intervals]\nfiles = "skills.csv"', series=table, skills=intervals
    )
    assert interval_log == read_description(SERIES_CONFIG)
    assert summarize_episodes(interval_log) == [([0, 3, 5], ["go", "turn"], [1, 4])]


def test_files_of_intervals_pair_with_the_series_in_order(read_description):
    tables = {"series1": "a_x\n0\n1\n2", "series2": "a_x\n5\n6\n7"}
    tables |= {"skills1": "start,end,action\n0,1,go", "skills2": "start,end,action\n1,2,turn"}
    log = read_description(SERIES_CONFIG + '[intervals]\nfiles = "skills*.csv"', **tables)
    assert summarize_episodes(log) == [([0, 1], ["go"], []), ([6, 7], ["turn"], [])]


def test_objects_in_rows_or_in_columns_are_the_same(read_description):
    wide_log = read_description(
        SERIES_CONFIG, series="time,action,a_x,b_x,@facts\n0,go,1,5,ready\n1,go,2,,\n2,,3,6,"
    )
    long_csv = "time,action,who,x,@facts\n0,go,a,1,ready\n0,,b,5,\n1,go,a,2,\n2,,b,6,\n2,,a,3,"
    assert (
        read_description('layout = "series"\nfiles = "series.csv"\nobject = "who"', series=long_csv)
        == wide_log
    )
    assert (wide_log.get_frames(0), wide_log.facts[0]) == (
        [{"a": {"x": 2}, "@time": 1}],
        {("ready",)},
    )


def test_a_sample_without_observations_stays_a_step(read_description):
    log = read_description(
        SERIES_CONFIG + 'ignore = "*"', series="action,a_x,note\ngo,1,hm\nturn,\n,3"
    )
    assert [log.get_scene(index) for index in range(3)] == [{"a": {"x": 1}}, {}, {"a": {"x": 3}}]


@pytest.mark.parametrize(
    ("key", "expected_position"), [("relative_to", (1, 4)), ("offset_from", (3, 2))]
)
def test_poses_relative_to_another_object(read_description, key, expected_position):
    objects = (
        f'angles = "degrees"\n[objects.tip]\noffset_from = "a"\n[objects.a]\n{key} = "left_hand"'
    )
    table = (
        "action,left_hand_x,left_hand_y,left_hand_yaw,a_x,a_y,tip_x\ngo,1,2,90,2,0,10\n,,,,2,0,10"
    )
    log = read_description(SERIES_CONFIG + objects, series=table)
    assert log.get_scene(0)["a"] == pytest.approx(
        {"x": expected_position[0], "y": expected_position[1]}
    )
    assert log.get_scene(0)["tip"] == pytest.approx({"x": expected_position[0] + 10})
    assert log.get_scene(1) == {"a": {}, "tip": {}}


def test_angles_become_rotations(read_description):
    angles = np.random.default_rng(0).uniform(-4, 4, (5, 3))
    rows = "\n".join(
        f"go{index},{roll},{pitch},{yaw}" for index, (roll, pitch, yaw) in enumerate(angles)
    )
    columns = read_description(
        SERIES_CONFIG + 'angles = "radians"', series="action,a_roll,a_pitch,a_Yaw\n" + rows
    ).observations.columns
    actual = Rotation.from_quat(np.column_stack([columns[f"q{axis}"] for axis in "xyzw"]))
    assert len(columns) == 4
    assert actual.approx_equal(Rotation.from_euler("xyz", angles)).all()


@pytest.mark.parametrize(
    ("keys", "names", "values"),
    [
        (
            "values = { back = -180, on = 0 }\nperiod = 360",
            ["back", "on", "on", "back"],
            [-180, 0, 0, -180],
        ),
        ("values = [-0.5, 170]", ["to_minus_0p5"] * 3 + ["to_170"], [-0.5, -0.5, -0.5, 170]),
        ("bins = 4\nperiod = 360", ["to_180", "to_minus_90", "to_0", "to_180"], [180, -90, 0, 180]),
        ("bins = 2", ["to_minus_179", "to_minus_179", "to_10", "to_10"], [-179, -179, 10, 10]),
    ],
)
def test_numeric_arguments_become_variants(read_description, keys, names, values):
    rows = (
        "".join(f"push,rod,ball,0,1,{angle}\n" for angle in (-179, -80, 10, 178))
        + "draw,rod,ball,0,1,"
    )
    log = read_description(
        f"{TRIALS_CONFIG}[action.arguments.to]\n{keys}",
        trials="action,tool,target,x0,x1,to\n" + rows,
    )
    *pushes, draw = log.actions[::2]
    assert (pushes, draw[0]) == ([(f"push_{name}", "rod", "ball") for name in names], "draw")
    assert [log.variants[action[0]] for action in pushes] == [
        DiscretizedSkill("push", {"to": value}) for value in values
    ]


@pytest.mark.parametrize(
    ("old", "new", "expected_phrases"),
    [
        ("layout", "lay_out", ["unknown key lay_out", "Is it 'layout'?"]),
        ('"trials"', '"rows"', ["'steps', 'trials', 'series', 'bag'"]),
        ('"trials"', "trials", ["not TOML", "line 1"]),
        ('"trials.csv"', "[" * 5000, ["nested too deeply"]),
        ('"trials.csv"', '"trial.csv"', ["no file matches", "trials.csv"]),
        ('files = "trials.csv"', "", ["files is missing"]),
        ('layout = "trials"', "", ["objects.tool.name needs layout = 'trials'"]),
        ('name = "tool"', "name = 3", ["objects.tool.name must be text"]),
        ('name = "tool"', 'ignore = "x"', ["objects.tool.ignore", "last [section]"]),
        (
            'name = "tool"',
            'name = "target"\nfeatures = ["tool"]',
            ["line 2", "two objects are called 'ball'"],
        ),
        ('name = "tool"', "", ["belong to no object: tool"]),
        ('name = "tool"', 'name = "tool"\neffects = { result = "x1" }', ["'result'", "reserved"]),
        (
            'name = "tool"',
            'name = "tool"\nfeatures = { x = "tool" }',
            ["'x' is text in the column 'tool'"],
        ),
        ('name = "tool"', 'name = "tool"\nrelative_to = "tool"', ["in a circle"]),
        (
            'name = "target"',
            'name = "target"\nrelative_to = "hand"',
            ["no object 'hand'", "target, tool"],
        ),
        ('name = "target"', 'name = "target"\nrelative_to = "tool"', ["which has no 'x'"]),
        ('"x1"', '"x_1"', ["no column 'x_1'", "Is it 'x1'?"]),
        ('"x1"', '""', ["no column ''"]),
        ('after = { x = "x1" }', "", ["both `before` and `after`"]),
        ("[objects.tool]", 'ignore = "x2"\n[objects.tool]', ["no column 'x2'"]),
        ("[objects.tool]", 'columns = ["a", "b"]\n[objects.tool]', ["line 1: 5 cells"]),
        ("[objects.tool]", 'episode = "target"\n[objects.tool]', ["line 3", "twice"]),
        (
            "[objects.tool]",
            'action.codes = { draw = "pull" }\n[objects.tool]',
            ["line 3", "lacks 'push'", "has: draw"],
        ),
        ("[objects.tool]", "action.arguments.x0 = {}\n[objects.tool]", ["either `bins`"]),
        (
            "[objects.tool]",
            'side.files = "side.csv"\n[objects.tool]',
            ["line 3", "no side table lists 'rod'"],
        ),
        (
            "[objects.tool]",
            'side.files = "views.csv"\n[objects.tool]',
            ["views.csv, line 3", "no average"],
        ),
    ],
    ids=range(26),
)
def test_an_invalid_description_raises_a_specific_error(
    read_description, capture_error, old, new, expected_phrases
):
    tables = {
        "trials": TRIAL_ROWS,
        "side": "object,size\nrake,1",
        "views": "object,form\nrake,bent\nrake,flat",
    }
    message = capture_error(read_description, TRIALS_CONFIG.replace(old, new), **tables)
    assert all(phrase in message for phrase in ["log.toml", *expected_phrases]), message


@pytest.mark.parametrize(
    ("table", "intervals", "expected_phrases"),
    [
        (format_series("", ""), None, ["no skill"]),
        ("time,action,a_x\n0,go,1\n1,go,2\n0,go,3\n1,go,4", None, ["line 4", "`episode`"]),
        ("time,action,a_x\n0,go,1\n,go,2", None, ["line 3", "needs its time"]),
        ("time,action,a_x\n2024-03-01T10:00:00,go,1\nnoon,go,2", None, ["line 3", "'noon'"]),
        ("action,ax\ngo,1", None, ["matches none of: ax"]),
        (
            format_series(*"    "),
            "start,end,action\n0,1,go\n0.5,1.5,turn",
            ["skills.csv, line 3", "begins before"],
        ),
        (format_series(*"    "), "start,end,action\n1,0,go", ["line 2", "cannot end before"]),
        (format_series(*"    "), "start,end,action\n500,900,go", ["line 2", "same clock and unit"]),
        (
            format_series(*"    "),
            "start,end,action\n0.1,0.2,go\n0.3,1,turn",
            ["line 2", "nothing is recorded"],
        ),
        (
            format_series(*"    "),
            "episode,start,action\nother,0,go",
            ["line 2", "They are: series.csv"],
        ),
    ],
    ids=range(10),
)
def test_an_invalid_series_raises_a_specific_error(
    read_description, capture_error, table, intervals, expected_phrases
):
    keys = '[intervals]\nfiles = "skills.csv"' if intervals else ""
    message = capture_error(
        read_description, SERIES_CONFIG + keys, series=table, skills=intervals or ""
    )
    assert all(phrase in message for phrase in expected_phrases), message
