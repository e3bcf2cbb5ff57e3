import numpy as np

from affordance.preprocessing.schema import FeatureSchema
from affordance.preprocessing.static_features import StaticFeatureScaler
from tests.support.worlds import Blocks


def test_rare_extreme_values_do_not_dominate_the_scale():
    log = Blocks.log(400)
    log.observations.columns["height"][[5, 500]] = 1e6, 2.5e6
    schema = FeatureSchema.from_log(log)
    matrices = schema.encode(log.observations)
    scaler = StaticFeatureScaler.fit(matrices, schema, {"height": (0,)})
    z_scores = scaler.transform(matrices)[:-1, 0]
    assert np.ptp(np.quantile(z_scores, [0.25, 0.75])) > 1
