import pytest

from affordance.io import read_log, read_scene

SCENE = "object,x,y,colour\na,0.5,1,red\nb,0.25,2,blue\nc,0.75,4,red\n"
TRIALS = """
layout = "trials"
files = "trials.csv"
columns = ["target", "action", "x0", "x1"]
objects.target = { name = "target", before = { x = "x0" }, after = { x = "x1" } }
"""


@pytest.mark.parametrize(
    "footer", ["Total,1.5,7,", "SUM:,1.50,,", "\nGrand total (n = 3),1.5,7,-\n,,,\n# the end"]
)
def test_correct_total_row_is_dropped_from_a_scene(write_file, footer):
    assert read_scene(write_file("summed.csv", SCENE + footer)) == read_scene(
        write_file("clean.csv", SCENE)
    )


def test_correct_total_row_is_dropped_from_a_log(read_description, write_file):
    trials = "ball;1;0,5;0,25\nbox;2;0,5;0,75\n"
    assert read_description(TRIALS, trials=trials + "Total;3;1;1") == read_description(
        TRIALS, trials=trials
    )
    log = "episode,step,action,object,x\n0,0,go,a,1\n0,1,,a,2\n"
    assert read_log(write_file("summed.csv", log + "Total,1,,,3")) == read_log(
        write_file("clean.csv", log)
    )


@pytest.mark.parametrize(
    ("footer", "expected_message"),
    [
        ("Total,9,9,", "line 5: the last row may be a summary, since it begins with 'Total'"),
        (
            "Total,1.5,7,\nMean,0.5,2.33,",
            "line 6: the last row may be a summary, since it begins with 'Mean'",
        ),
        (
            "Toplam,1.5,7,",
            "line 5: the last row may be a summary, since each of its numbers is the sum",
        ),
    ],
)
def test_ambiguous_summary_row_is_rejected(write_file, capture_error, footer, expected_message):
    assert f"scene.csv, {expected_message}" in capture_error(
        read_scene, write_file("scene.csv", SCENE + footer)
    )


@pytest.mark.parametrize(
    "scene",
    [
        "object,x,y\na,0,0\nb,0,1\nc,1,0\nd,1,1",
        "size,object,x\naverage,a,1\nsmall,b,2\nlarge,c,3\naverage,d,2",
        "object,x\nmax,3\nb,1\nc,2\nd,5",
    ],
)
def test_data_row_that_resembles_a_summary_is_kept(write_file, scene):
    assert len(read_scene(write_file("scene.csv", scene))) == 4
