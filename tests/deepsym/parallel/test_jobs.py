import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from distributed import LocalCluster

from deepsym.parallel.jobs import map_parallel
from planner.core.errors import DeepsymError

LOOPBACK_OPTIONS = {"host": "127.0.0.1", "dashboard_address": None}


class RequiresMissingModule:
    def __reduce__(self):
        return __import__, ("my_own_robot",)


@pytest.fixture(scope="module")
def thread_cluster_address():
    with LocalCluster(
        n_workers=1, threads_per_worker=3, processes=False, protocol="tcp", **LOOPBACK_OPTIONS
    ) as cluster:
        yield cluster.scheduler_address


def test_jobs_wait_for_first_worker_and_run_on_single_worker():
    with LocalCluster(n_workers=0, threads_per_worker=1, **LOOPBACK_OPTIONS) as cluster:
        timer = threading.Timer(1, cluster.scale, [1])
        timer.start()
        first_pids = set(map_parallel(os.getpid, [()] * 3, cluster=cluster.scheduler_address))
        timer.join()
        second_pids = set(map_parallel(os.getpid, [()] * 3, cluster=cluster.scheduler_address))
        assert first_pids == second_pids == {cluster.workers[0].pid}


def test_thread_cluster_runs_every_job(thread_cluster_address):
    arguments = [(-value,) for value in range(20)]
    assert sorted(map_parallel(abs, arguments, cluster=thread_cluster_address)) == list(range(20))


@pytest.mark.parametrize(
    ("job", "error_type", "message"),
    [
        (partial(id, threading.Lock()), DeepsymError, "cannot send the job.*lock"),
        (partial(id, RequiresMissingModule()), DeepsymError, "cannot load the job.*my_own_robot"),
        (lambda: threading.Lock(), TypeError, "cannot pickle"),
        (partial(divmod, 1, 0), ZeroDivisionError, "by zero"),
    ],
)
def test_failed_job_raises_instead_of_blocking(thread_cluster_address, job, error_type, message):
    executor = ThreadPoolExecutor(1)
    results = map_parallel(job, [()] * 3, cluster=thread_cluster_address)
    with pytest.raises(error_type, match=message):
        executor.submit(list, results).result(timeout=60)
    executor.shutdown()
