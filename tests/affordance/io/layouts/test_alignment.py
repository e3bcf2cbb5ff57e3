"""Series in which objects, features and skills have their own timestamps."""

import random

import polars as pl
import pytest

WIDE_CONFIG = 'layout = "series"\nfiles = "series.csv"\npattern = "{object}_{feature}"\n'
LONG_CONFIG = 'layout = "series"\nfiles = "series.csv"\nobject = "object"\n'
INTERVALS = '[intervals]\nfiles = "skills.csv"'
SKILLS = "start,end,action\n2,4,push(a)\n6,8,push(b)"
EXPECTED = ([(0, 0), (1, 0), (1, 1)], [("push", "a"), ("push", "b"), None])


def get_position(name, time):
    return int(time > {"a": 3, "b": 7}[name])


def get_skill(time, pause=None):
    return "push(a)" if 2 <= time < 4 else "push(b)" if 6 <= time < 8 else pause


def create_rows(period, offset, create_cells):
    times = [round(offset + period * tick, 4) for tick in range(round(10 / period))]
    return [{"time": time, **create_cells(time)} for time in times]


def create_object_rows(name, period, offset, is_long=False):
    if is_long:
        return create_rows(
            period, offset, lambda time: {"object": name, "x": get_position(name, time)}
        )
    return create_rows(period, offset, lambda time: {f"{name}_x": get_position(name, time)})


def format_csv(rows, merge=False):
    dataframe = pl.DataFrame(rows, infer_schema_length=None)
    if merge:
        dataframe = dataframe.group_by("time").agg(pl.all().drop_nulls().first())
    return dataframe.sort("time", maintain_order=True).write_csv()


def summarize_log(log):
    scenes = map(log.get_scene, range(len(log.actions)))
    return [tuple(scene.get(name, {}).get("x") for name in "ab") for scene in scenes], list(
        log.actions
    )


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize("skills", ["intervals", "every row", "one stream", "periodic", "events"])
def test_any_rates_and_offsets_give_the_same_steps(read_description, is_long, skills):
    for seed in range(4):
        rng = random.Random(seed)
        streams = [
            create_object_rows(name, rng.choice([0.05, 0.2, 0.5]), rng.random() / 30, is_long)
            for name in "ab"
        ]
        rows = [*streams[0], *streams[1]]
        for row in {"every row": rows, "one stream": streams[0]}.get(skills, ()):
            row["action"] = get_skill(row["time"])
        if skills == "periodic":
            rows += create_rows(
                rng.choice([0.02, 0.25]), 0.0407, lambda time: {"action": get_skill(time)}
            )
        if skills == "events":
            rows += [{"time": time, "action": get_skill(time)} for time in (2, 4, 6, 8)]
        text = (LONG_CONFIG if is_long else WIDE_CONFIG) + (
            INTERVALS if skills == "intervals" else ""
        )
        assert (
            summarize_log(read_description(text, series=format_csv(rows), skills=SKILLS))
            == EXPECTED
        ), seed


def test_slower_columns_on_a_shared_clock_are_forward_filled(read_description):
    rows = create_object_rows("a", 0.1, 0) + create_object_rows("b", 0.7, 0)
    rows += create_rows(0.3, 0, lambda time: {"action": get_skill(time, pause="idle")})
    codes = '[action]\ncodes = { idle = "", "push(a)" = "push(a)", "push(b)" = "push(b)" }'
    assert (
        summarize_log(read_description(WIDE_CONFIG + codes, series=format_csv(rows, merge=True)))
        == EXPECTED
    )


def test_rows_of_an_ignored_stream_hide_nothing(read_description):
    rows = create_rows(
        0.1, 0.01, lambda time: {f"{name}_x": get_position(name, time) for name in "ab"}
    )
    rows += create_rows(1, 0, lambda time: {"battery": 12})
    log = read_description(
        f'{WIDE_CONFIG}ignore = "battery"\n{INTERVALS}', series=format_csv(rows), skills=SKILLS
    )
    assert summarize_log(log) == EXPECTED


def test_a_pose_expires_but_features_and_facts_are_forward_filled(read_description):
    rows = create_object_rows("a", 0.1, 0.01) + create_object_rows("b", 0.1, 0.02)[:65]
    rows += [
        {"time": 0.5, "a_colour": "red"},
        {"time": 0.6, "@facts": "ready"},
        {"time": 3.5, "@facts": "done"},
    ]
    log = read_description(WIDE_CONFIG + INTERVALS, series=format_csv(rows), skills=SKILLS)
    assert summarize_log(log)[0] == [(0, 0), (1, 0), (1, None)]
    assert [log.get_scene(index)["a"]["colour"] for index in range(3)] == ["red"] * 3
    assert list(log.facts) == [{("ready",)}, {("done",)}, {("done",)}]


def test_objects_stamped_one_after_another_form_one_scene(read_description):
    rows = [
        {"time": 5 * step + index / 100, "object": name, "x": position[index], "action": action}
        for step, (position, action) in enumerate(
            zip(EXPECTED[0], ["push(a)", "push(b)", None], strict=True)
        )
        for index, name in enumerate("ab")
    ]
    assert summarize_log(read_description(LONG_CONFIG, series=format_csv(rows))) == EXPECTED


def test_a_repeated_skill_message_requires_the_repeats_key(read_description, capture_error):
    rows = create_object_rows("a", 0.1, 0.01) + [
        {"time": time, "action": "push(a)"} for time in (2, 6)
    ]
    assert "action.repeats" in capture_error(read_description, WIDE_CONFIG, series=format_csv(rows))
    assert len(read_description(WIDE_CONFIG + 'action.repeats = "new"').actions) == 3
    assert len(read_description(WIDE_CONFIG + 'action.repeats = "same"').actions) == 2


def test_absences_in_a_synchronous_series_are_kept(read_description):
    series = "time,action,hand_x,hand_load,a_x\n" + "".join(
        f"{step / 10},{'place' if step % 2 else 'pick'},{step},{'1,' if step % 2 else ',5'}\n"
        for step in range(12)
    )
    log = read_description(WIDE_CONFIG, series=series)
    assert [
        ("load" in log.get_scene(step)["hand"], "a" in log.get_scene(step)) for step in range(12)
    ] == [(step % 2 == 1, step % 2 == 0) for step in range(12)]


def test_a_skill_that_hides_the_only_object_still_ends_at_an_empty_cell(read_description):
    rows = create_rows(
        0.1, 0, lambda time: {"action": get_skill(time), "a_x": None if 2 < time < 4 else time}
    )
    log = read_description(
        WIDE_CONFIG + 'idle = "reset"', series=format_csv([row for row in rows if row["time"] < 6])
    )
    assert [log.get_scene(index)["a"]["x"] for index in range(len(log.actions))] == [2, 4]
