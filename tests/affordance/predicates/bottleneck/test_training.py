import numpy as np

from affordance.data.log import Episode, Log
from affordance.predicates.bottleneck.config import BottleneckConfig
from affordance.predicates.bottleneck.dataset import SkillDataset
from affordance.predicates.bottleneck.linear_predicate import InputEncoder
from affordance.predicates.bottleneck.training import train_effect_predictor
from affordance.preprocessing.schema import FeatureSchema
from affordance.preprocessing.static_features import StaticFeatureScaler
from affordance.preprocessing.trajectories import preprocess_log


def test_one_bit_ensemble_recovers_the_threshold_that_decides_the_outcome():
    masses, widths = np.random.default_rng(0).uniform(size=(2, 200))
    scenes = [
        {"box": {"mass": mass, "width": width}} for mass, width in zip(masses, widths, strict=True)
    ]
    log = Log.of(Episode([scene, scene], [("lift", "box")]) for scene in scenes)
    schema = FeatureSchema.from_log(log)
    trajectories = preprocess_log(log, schema)
    scaler = StaticFeatureScaler.fit(trajectories.matrices, schema, {"mass": (0,), "width": (0,)})
    is_heavy = masses > 0.6
    dataset = SkillDataset(
        scope_rows=trajectories.rows_before,
        related_rows=np.full((200, 1), -1),
        relation_mask=np.zeros((200, 1, 1), bool),
        context_literals=np.zeros((200, 0)),
        outcome_indices=is_heavy.astype(int),
        outcome_count=2,
        is_training=np.ones(200, bool),
    )
    config = BottleneckConfig(object_bit_count=1, ensemble_size=3, step_count=150)

    result = train_effect_predictor(
        [dataset], trajectories, schema, InputEncoder(scaler, ()), [], seed=0, config=config
    )

    assert np.mean(result.predictions[0].argmax(axis=1) == is_heavy) > 0.95
    assert len(result.candidate_sets) == 3
    sample = result.input_encoder.encode(trajectories.matrices)[trajectories.rows_before.T]
    for candidates in result.candidate_sets:
        (predicate,) = (candidate for candidate in candidates if candidate.arity == 1)
        logits = predicate.orient_to_minority(sample).compute_logit(*sample)
        assert np.mean((logits > 0) == is_heavy) > 0.95
