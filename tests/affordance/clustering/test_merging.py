import numpy as np
import pytest

from affordance.clustering.hypotheses import PlacementHypotheses
from affordance.clustering.merging import merge_components
from affordance.clustering.mixture import fit_mixture


def count_groups(samples):
    points = samples.reshape(len(samples), -1)
    hypotheses = PlacementHypotheses.from_points(points, np.full(points.shape[1], 1e-3))
    return len(merge_components(hypotheses, fit_mixture(hypotheses)))


@pytest.mark.parametrize("seed", range(5))
def test_distribution_without_density_gap_is_one_group(seed):
    rng = np.random.default_rng(seed)
    angles = rng.uniform(-np.pi, np.pi, 600)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    datasets = [rng.uniform(size=600), rng.normal(size=600), rng.uniform(size=(600, 2)), ring]
    assert [count_groups(samples) for samples in datasets] == [1, 1, 1, 1]


@pytest.mark.parametrize("cluster_count", [2, 3, 6, 9])
def test_evenly_spaced_clusters_are_separate_groups(cluster_count):
    rng = np.random.default_rng(cluster_count)
    samples = rng.integers(cluster_count, size=600) + rng.normal(0, 0.04, 600)
    assert count_groups(samples) == cluster_count
