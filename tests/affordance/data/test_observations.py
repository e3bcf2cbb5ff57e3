import numpy as np

from affordance.data.observations import ObservationTable


def test_nonfinite_values_are_missing():
    scene = {
        "a": {"x": np.inf, "y": 1, "kind": np.nan, "open": True},
        "b": {"y": None, "kind": "flat", "time": 3},
    }
    table = ObservationTable.from_scenes([scene], [["a", "b"]])
    assert table.get_scene(0, ["a", "b"]) == {"a": {"open": 1, "y": 1}, "b": {"kind": "flat"}}


def test_feature_names_match_in_any_letter_case():
    table = ObservationTable.from_scenes([{"a": {"X": 1, "WIDTH": 2, "k": 3, "K": 4}}], [["a"]])
    renamed = table.match_feature_case(["x", "Width", "k", "K"])
    assert renamed.get_scene(0, ["a"]) == {"a": {"x": 1, "Width": 2, "k": 3, "K": 4}}
