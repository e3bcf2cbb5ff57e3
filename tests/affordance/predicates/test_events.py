import numpy as np

from affordance.predicates.events import NO_EVENT, fit_displacement_clusters, is_displacement


def test_displacement_clusters_are_events_but_outliers_and_zero_are_not():
    rng = np.random.default_rng(0)
    centers = [[0.1, 0], [0.5, 0], [0, -0.2], [0, 0]]
    means = np.repeat(centers, 80, axis=0)
    points = np.vstack([means + rng.normal(0, 0.01, means.shape), rng.normal(0, 3, (8, 2))])

    clusters = fit_displacement_clusters("push", ("@position",), (0,), ["x", "y"], points, 0.001)

    event_indices = clusters.classify(np.array([*centers, [-4, 4]]))
    names = [None if index == NO_EVENT else clusters.events[index].name for index in event_indices]
    assert names == ["plus-x-near-by-push", "plus-x-far-by-push", "minus-y-by-push", None, None]


def test_move_to_an_independent_position_is_not_a_displacement():
    start_positions, independent_positions = np.random.default_rng(0).uniform(size=(2, 300, 2))
    assert is_displacement(start_positions, start_positions + 0.1)
    assert not is_displacement(start_positions, independent_positions)
