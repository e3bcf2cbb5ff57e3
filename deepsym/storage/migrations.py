"""Reading model format 1. No other module knows of it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

from affordance.abstraction.novelty import NoveltyDetector
from affordance.abstraction.state_abstraction import StateAbstraction
from affordance.abstraction.symbol_table import SymbolTable
from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.clustering.linear_gaussian import LinearGaussian
from affordance.data.log import FrameTable, Log
from affordance.monitoring.calibration import Calibration
from affordance.monitoring.detector import AnomalyDetector, Monitor
from affordance.monitoring.symbolic_scorer import SymbolicScorer
from affordance.predicates.bottleneck.linear_predicate import (
    ImageEncoderWeights,
    InputEncoder,
    LinearPredicate,
)
from affordance.predicates.discrete import DiscreteValue, FeatureDiscretizer
from affordance.predicates.events import DisplacementClusters, DisplacementEvent
from affordance.predicates.fluents import FluentClassifiers, SupportSurface
from affordance.predicates.spatial.relations import SpatialRelation
from affordance.preprocessing.schema import FeatureSchema
from affordance.preprocessing.static_features import StaticFeatureScaler
from affordance.preprocessing.trajectories import preprocess_log
from affordance.verification.statistics import fit_value_statistics
from affordance.world_model.components import FeatureMixture
from affordance.world_model.frame_model import FrameModel
from affordance.world_model.outcome_model import OutcomeModel
from deepsym.storage.codec import RecordCodec, list_fields
from deepsym.storage.schema import MODEL_SCHEMA
from planner.learning.branches import Branch, StoredTree
from planner.learning.counts import CountingPredicate
from planner.learning.lifting import LiftedEffect

FORMAT_1_KEYS: Mapping[type, Mapping[str, str]] = {
    SymbolicModel: {
        "abstraction": "perception",
        "novelty_detector": "familiarity",
        "symbol_table": "vocabulary",
        "discretized_skills": "variants",
        "batch_ends": "eras",
        "stale_scenes": "outdated",
    },
    StateAbstraction: {
        "indicators": "markers",
        "input_encoder": "senses",
        "linear_predicates": "bits",
    },
    FluentClassifiers: {
        "schema": "layout",
        "sensor_std": "noise",
        "static_scaler": "traits",
        "relations": "places",
        "support_surface": "ground",
        "discretizers": "dials",
        "displacement_clusters": "shifts",
    },
    FeatureSchema: {
        "effect_features": "effects",
        "object_types": "kinds",
        "sentinel_values": "codes",
        "inpainted_features": "whole",
    },
    StaticFeatureScaler: {
        "static_types": "sources",
        "type_count": "kinds",
        "column_indices": "order",
        "mean": "centre",
        "std": "scale",
        "column_names": "names",
    },
    SpatialRelation: {
        "has_reference": "anchored",
        "gaussians": "modes",
        "classifier_weights": "head",
        "mahalanobis_threshold": "gate",
    },
    LinearGaussian: {"intercept": "centre", "coefficients": "slopes", "std": "deviation"},
    SupportSurface: {"gaussian": "mode", "sample_offsets": "spots", "object_types": "kinds"},
    FeatureDiscretizer: {"object_types": "kinds", "discrete_values": "levels"},
    DiscreteValue: {
        "gaussians": "modes",
        "typical_value": "typical",
        "typical_displacement": "shift",
    },
    DisplacementClusters: {
        "argument_indices": "roles",
        "gaussians": "modes",
        "mixture_weights": "shares",
        "event_indices": "event",
    },
    DisplacementEvent: {"typical_displacement": "typical"},
    InputEncoder: {"static_scaler": "traits", "image_encoders": "views"},
    ImageEncoderWeights: {"pixel_mean": "centre", "pixel_std": "scale"},
    LinearPredicate: {"argument_types": "kinds", "required_literals": "given"},
    NoveltyDetector: {"prototypes": "examples", "lower_bounds": "low", "upper_bounds": "high"},
    SymbolTable: {"counters": "counts"},
    CountingPredicate: {"max_count": "most"},
    StoredTree: {"references": "roles"},
    Branch: {"effect_counts": "counts", "noise_count": "noise"},
    LiftedEffect: {"cleared_groups": "vacate"},
    Monitor: {"outcome_detector": "plain", "frame_detector": "filmed"},
    AnomalyDetector: {
        "outcome_model": "ends",
        "symbolic_scorer": "facts",
        "frame_model": "motions",
    },
    OutcomeModel: {"mixtures": "channels", "prior_weight": "firmness"},
    FeatureMixture: {
        "sensor_std": "noise",
        "is_relative": "relative",
        "means": "centres",
        "stds": "deviations",
        "heavy_tail_fractions": "sloppy",
    },
    SymbolicScorer: {"unexplained_rate": "unexplained"},
    FrameModel: {
        "schema": "layout",
        "sensor_std": "noise",
        "interval_seconds": "interval",
        "typical_frame_count": "usual",
        "step_scale": "brisk",
        "cusum_reference": "ordinary",
    },
    Calibration: {
        "mean_object_count": "crowd",
        "interaction_count": "logged",
        "frame_score_offset": "leeway",
    },
    Log: {"observations": "sightings", "frame_table": "motion"},
    FrameTable: {"observations": "sightings", "scene_index": "during"},
}
"""For each key of format 2 that differs, its key in format 1."""


@cache
def get_codec(format_version: int) -> RecordCodec:
    """Return the codec that reads the records of a model in `format_version`."""
    if format_version > 1:
        return RecordCodec(MODEL_SCHEMA)
    schema = {}
    for record_type, fields in MODEL_SCHEMA.items():
        renamed_keys = FORMAT_1_KEYS.get(record_type, {})
        schema[record_type] = tuple(
            (renamed_keys.get(key, key), attribute) for key, attribute in list_fields(fields)
        )
    return RecordCodec(schema)


def complete_symbolic_model(model: SymbolicModel, read_log: Callable[[], Log]) -> SymbolicModel:
    """Return `model` with the statistics for goal verification, which format 1 lacks.

    Args:
        read_log: Returns the log that the model was learned from.
    """
    if model.value_statistics is not None:
        return model
    log, fluents = read_log(), model.abstraction.fluents
    trajectories = preprocess_log(log, fluents.schema)
    fluent_values = fluents.classify(trajectories.matrices)
    statistics = fit_value_statistics(trajectories, fluents, fluent_values, log.objects)
    return replace(model, value_statistics=statistics)
