"""Fluent discovery alone, which is much faster than learning a whole model."""

from affordance.learning.fluents import discover_fluents
from affordance.preprocessing.schema import FeatureSchema
from affordance.preprocessing.trajectories import preprocess_log


def learn_fluents(log):
    """Return the trajectories and the fluent classifiers of `log`."""
    schema = FeatureSchema.from_log(log)
    trajectories = preprocess_log(log, schema)
    return trajectories, discover_fluents(trajectories, schema)


def get_fluent_names(fluents):
    return sorted(predicate.name for group in fluents.list_mutex_groups() for predicate in group)


def learn_fluent_names(log):
    _, fluents = learn_fluents(log)
    return get_fluent_names(fluents)
