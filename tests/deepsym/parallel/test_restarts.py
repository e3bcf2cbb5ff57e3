from dataclasses import replace

import pytest

import deepsym
from affordance.pipeline import learn_symbolic_model
from deepsym.parallel.restarts import RestartRunner
from tests.support.worlds import Blocks


def test_restarts_give_the_same_best_model_locally_and_on_a_cluster():
    from distributed import LocalCluster

    log = Blocks.log(200)
    local_model = deepsym.learn(log, restarts=2, workers=1)
    assert local_model.summary.accuracy >= learn_symbolic_model(log, 0).summary.accuracy
    with LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        cluster_model = deepsym.learn(log, restarts=2, cluster=cluster.scheduler_address)
    assert cluster_model.rules == local_model.rules


def test_zero_restarts_are_rejected(blocks_log):
    with pytest.raises(deepsym.DeepsymError, match="restarts must be a whole number, 1 or more"):
        deepsym.learn(blocks_log, restarts=0)


def test_best_restart_is_the_most_accurate_and_then_the_smallest(blocks_model):
    model = blocks_model.symbolic_model
    results_by_seed = {5: (0.8, 1), 6: (0.9, 3), 7: (0.9, 2), 8: (0.9, 2)}

    def run_attempt(seed):
        accuracy, operator_count = results_by_seed[seed]
        return replace(
            model,
            summary=replace(model.summary, accuracy=accuracy),
            operators=model.operators[:operator_count],
            batch_ends=(seed,),
        )

    assert RestartRunner(4, workers=1).run_and_select_best(run_attempt, 5).batch_ends == (7,)
