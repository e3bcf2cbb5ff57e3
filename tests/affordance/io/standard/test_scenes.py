import pytest

from affordance.io import read_scene

TWO_EPISODES = """episode,step,action,object,x
0,0,"put(a, b)",a,0.41
0,0,"put(a, b)",b,-0.55
0,1,,a,-0.55
0,1,,b,-0.55
1,0,poke(b),b,0.5
1,1,,b,0.75
"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("scene.json", '{"a": {"x": 0.5, "kind": "x,]"}, "b": {}, "@facts": [["near", "a", "b"]]}'),
        (
            "scene.JSON",
            '\ufeff{"a": {"X": 0.5, "kind": " x,] ",},\r\n'
            '"b": {"x": null}, "@Facts": "near(a, b)",}',
        ),
        (
            "scene.json",
            '[{"object": "a", "x": 0.5, "kind": "x,]"}, {"object": "b", "@facts": ["(near a b)"]}]',
        ),
        ("scene.csv", "Goal\n\nObject;X;kind;@facts\nb;;;near(a, b);\na;0,5;x,];\n"),
        (
            "scene.csv",
            "episode,step,action,object,x,kind,@facts\n"
            '3,7,go(a),a,0.5,"x,]",(near a b)\n3,7,go(a),b',
        ),
    ],
)
def test_equivalent_files_give_the_same_scene(write_file, name, content):
    assert read_scene(write_file(name, content)) == {
        "a": {"x": 0.5, "kind": "x,]"},
        "b": {},
        "@facts": [("near", "a", "b")],
    }


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("scene.json", '{"a": {"x": 0,5}}', "line 1, column 15"),
        ("scene.json", '{"a": {"width": "0,5"}}', "without quotes"),
        ("scene.json", '{"a": {}, "a": {}}', "'a' is given twice"),
        ("scene.json", '{"a": [1, 2]}', "scene.json: object 'a': give its features by name"),
        ("scene.json", "[" * 50_000, "nested too deeply"),
        ("scene.json", "3", "maps each object"),
        ("scene.csv", "name,x\na,1", "no column 'object'"),
        ("scene.csv", TWO_EPISODES, "line 6: another episode"),
    ],
    ids=range(8),
)
def test_invalid_scene_is_rejected(write_file, capture_error, name, content, expected_message):
    assert expected_message in capture_error(read_scene, write_file(name, content))
