"""The keys of model format 2.

Each record is a JSON object with the keys listed here, and its dataclass annotates their types. A
key is also the name of its attribute, unless it is given as `(key, attribute)`. So renaming an
attribute changes this table and not the format.
"""

from affordance.abstraction.displacements import DisplacementModel
from affordance.abstraction.novelty import NoveltyDetector
from affordance.abstraction.state_abstraction import StateAbstraction
from affordance.abstraction.summary import Summary
from affordance.abstraction.symbol_table import SymbolTable
from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.clustering.linear_gaussian import LinearGaussian
from affordance.clustering.step_regression import StepRegression
from affordance.data.log import DiscretizedSkill, FrameTable, Log
from affordance.data.observations import ObservationTable
from affordance.data.reference_frame import UprightFrame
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
from affordance.predicates.indicators import IndicatorPredicate
from affordance.predicates.spatial.relations import SpatialRelation
from affordance.preprocessing.schema import FeatureSchema
from affordance.preprocessing.static_features import StaticFeatureScaler
from affordance.verification.effectors import Effectors
from affordance.verification.feature_statistics import FeatureStatistics
from affordance.verification.free_regions import FreeRegion
from affordance.verification.placement_tolerances import RelationTolerance
from affordance.verification.statistics import ValueStatistics
from affordance.verification.workspace import ValueRanges
from affordance.world_model.components import FeatureMixture
from affordance.world_model.frame_model import FrameModel
from affordance.world_model.outcome_model import OutcomeModel
from deepsym.storage.codec import Schema
from planner.core.atoms import ConditionalEffect, Outcome
from planner.core.operators import Operator, Predicate
from planner.learning.branches import Branch, StoredTree
from planner.learning.counts import CountingPredicate
from planner.learning.lifting import LiftedEffect

MODEL_SCHEMA: Schema = {
    SymbolicModel: (
        "abstraction",
        "novelty_detector",
        "symbol_table",
        "trees",
        "operators",
        "discretized_skills",
        "summary",
        "batch_ends",
        "stale_scenes",
        "value_statistics",
        "displacement_models",
    ),
    StateAbstraction: ("fluents", "indicators", "input_encoder", "linear_predicates"),
    FluentClassifiers: (
        "schema",
        "sensor_std",
        "static_scaler",
        "relations",
        "support_surface",
        "discretizers",
        "displacement_clusters",
    ),
    FeatureSchema: (
        "axes",
        "shapes",
        "categories",
        "effect_features",
        "object_types",
        "sentinel_values",
        "inpainted_features",
        "upright_frame",
    ),
    UprightFrame: ("position_matrix", "quaternion_matrix"),
    StaticFeatureScaler: (
        "static_types",
        "type_count",
        "column_indices",
        "mean",
        "std",
        "column_names",
    ),
    SpatialRelation: (
        "name",
        "meaning",
        "has_reference",
        "gaussians",
        "classifier_weights",
        "mahalanobis_threshold",
    ),
    LinearGaussian: ("intercept", "coefficients", "std"),
    SupportSurface: ("gaussian", "sample_offsets", "object_types", "bounds"),
    FeatureDiscretizer: ("feature", "object_types", "basis", "discrete_values"),
    DiscreteValue: ("name", "meaning", "gaussians", "typical_value", "typical_displacement"),
    DisplacementClusters: (
        "skill",
        "features",
        "argument_indices",
        "gaussians",
        "mixture_weights",
        "event_indices",
        "events",
    ),
    DisplacementEvent: ("name", "meaning", "typical_displacement"),
    IndicatorPredicate: ("test", "subject", "value", "column"),
    InputEncoder: ("static_scaler", "image_encoders"),
    ImageEncoderWeights: ("feature", "shape", "pixel_mean", "pixel_std", "weights"),
    LinearPredicate: ("key", "arity", "weights", "bias", "argument_types", "required_literals"),
    NoveltyDetector: ("prototypes", "radius", "lower_bounds", "upper_bounds"),
    SymbolTable: ("predicates", "counters"),
    Predicate: ("name", "arity", "kind", "meaning"),
    CountingPredicate: ("predicate", "position", "max_count"),
    StoredTree: ("skill", "arguments", "references", "branches"),
    Branch: ("conditions", "effect_counts", "noise_count"),
    LiftedEffect: ("add", "delete", "cleared_groups"),
    Operator: (
        "name",
        "skill",
        "arity",
        "parameters",
        "requires",
        "forbids",
        "outcomes",
        "evidence",
    ),
    Outcome: ("add", "delete", "conditional_effects"),
    ConditionalEffect: ("variables", "requires", "forbids", "add", "delete"),
    DiscretizedSkill: ("skill", "arguments"),
    Summary: (
        "interactions",
        "episodes",
        "held_out",
        "accuracy",
        "baseline",
        "noise",
        "gaps",
        "calibration",
        "unexplained",
        "total_unexplained",
    ),
    ValueStatistics: (
        "ranges",
        "features",
        "effectors",
        "free_regions",
        "relation_tolerances",
        "level_shift_tolerances",
        "immobile_categories",
    ),
    ValueRanges: ("bounds", "min_scene_size", "max_object_count"),
    FeatureStatistics: ("rest_tolerance", "by_product_types", "level_tolerances"),
    Effectors: ("object_types", "names", "grasp_relations"),
    FreeRegion: ("object_type", "low", "high", "height_tolerance", "contact_radius"),
    RelationTolerance: ("learned", "required", "uses_heading"),
    DisplacementModel: (
        "operator",
        "parameter_index",
        "feature",
        "outcome_means",
        "outcome_bounds",
        "outcome_gains",
        "deviation",
    ),
    StepRegression: ("columns", "thresholds", "coefficients", "intercept"),
    Monitor: ("outcome_detector", "frame_detector"),
    AnomalyDetector: ("outcome_model", "symbolic_scorer", "frame_model", "calibrations"),
    OutcomeModel: ("mixtures", "weights", "prior_weight"),
    FeatureMixture: (
        "feature",
        "sensor_std",
        "is_relative",
        "means",
        "stds",
        "counts",
        "heavy_tail_fractions",
    ),
    SymbolicScorer: ("keys", "unexplained_rate"),
    FrameModel: (
        "schema",
        "sensor_std",
        "stride",
        "interval_seconds",
        "typical_frame_count",
        "step_scale",
        "weights",
        "cusum_reference",
    ),
    Calibration: ("scores", "mean_object_count", "interaction_count", "frame_score_offset"),
    Log: (
        "names",
        "objects",
        "episode",
        "actions",
        "observations",
        "facts",
        "frame_table",
        "variants",
        "source",
        "up",
    ),
    ObservationTable: ("rows", "columns"),
    FrameTable: ("observations", "scene_index", "time"),
}
