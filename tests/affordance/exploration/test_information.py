import numpy as np
import pytest

from affordance.exploration.active.action_features import ActionFeatures
from affordance.exploration.active.config import ActiveExplorerConfig
from affordance.exploration.active.information import OutcomeEnsemble


def test_information_is_low_for_sampled_noise_and_high_for_untried_context():
    rng = np.random.default_rng(0)

    def create_features(local_atoms):
        count = len(local_atoms)
        global_atoms = np.zeros((count, 0), bool)
        static_features = rng.normal(size=(count, 3))
        return ActionFeatures(np.array(local_atoms, bool), global_atoms, static_features)

    ensemble = OutcomeEnsemble(ActiveExplorerConfig(), rng)
    features = create_features([[1, 0]] * 200)
    labels = [frozenset("x" * has_effect) for has_effect in rng.integers(2, size=200)]
    ensemble.update(features, labels)
    estimate = ensemble.estimate_outcomes(create_features([[1, 0], [0, 1]]))
    effect_information = estimate.effect_probability * estimate.effect_information
    noisy_information, untried_information = estimate.outcome_information + effect_information
    assert estimate.effect_probability[0] == pytest.approx(0.5, abs=0.1)
    assert noisy_information < 0.05 < 0.5 < untried_information
