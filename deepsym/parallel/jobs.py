"""A parallel map over this machine's cores, or over a Dask cluster."""

import os
import pickle
import sys
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack
from typing import Any, TypeVar

from joblib import Parallel, ParallelBackendBase, delayed, parallel_config

from planner.core.errors import DeepsymError, import_optional

Result = TypeVar("Result")
CONNECT_TIMEOUT_SECONDS = 10
CLUSTER_CONCURRENCY = 512
"""The worker count reported to joblib, which limits the jobs that are submitted at once."""


def map_parallel(
    job: Callable[..., Result],
    arguments: Iterable[tuple[Any, ...]],
    workers: int | None = None,
    cluster: str | None = None,
) -> Generator[Result, None, None]:
    """Yield the result of `job` for each tuple in `arguments`, in order of completion.

    Args:
        job: A function that cloudpickle can serialize.
        arguments: The positional arguments of each call.
        workers: The number of local processes. The default is one per core.
        cluster: The address of a Dask scheduler, which reschedules the jobs of a dead worker.
    """
    with ExitStack() as stack:
        if cluster:
            client = stack.enter_context(_connect_client(cluster))
            if not client.nthreads():
                print(f"Waiting for the first worker to join {cluster}", file=sys.stderr)
            config = parallel_config(backend=_DaskBackend(client))
        else:
            config = parallel_config(
                backend="loky", initializer=_exit_with_parent, initargs=(os.getpid(),)
            )
        stack.enter_context(config)
        worker_count = -1 if cluster else workers or -1
        parallel = Parallel(worker_count, return_as="generator_unordered", batch_size=1)
        results = parallel(delayed(job)(*job_arguments) for job_arguments in arguments)
        try:
            # `yield from` would close `results` outside the warning filter below.
            for result in results:  # noqa: UP028
                yield result
        finally:
            # joblib warns about the jobs that an interruption cancels.
            with warnings.catch_warnings(action="ignore"):
                results.close()


def _exit_with_parent(parent_pid: int) -> None:
    """Start a thread that ends this worker, which would otherwise outlive a killed parent."""

    def poll_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(1)
        os._exit(1)

    # On Windows the direct parent is the virtual environment's launcher.
    if os.getppid() == parent_pid:
        threading.Thread(target=poll_parent, daemon=True).start()


class _DaskBackend(ParallelBackendBase):
    """A replacement for joblib's own Dask back end.

    That one blocks forever on a job that cannot be serialized or loaded, or that kills its
    workers. It also counts the workers only at the start: with none it fails, and with one it runs
    the jobs locally.
    """

    supports_retrieve_callback = True

    def __init__(self, client: Any) -> None:
        super().__init__()
        self._client = client

    def effective_n_jobs(self, n_jobs: int) -> int:
        return CLUSTER_CONCURRENCY

    def submit(self, func: Callable[[], object], callback: Callable[[Any], object]) -> Any:
        """Send `func` as bytes, so that a serialization failure is an ordinary job error."""
        import cloudpickle

        try:
            future = self._client.submit(_run_serialized_job, cloudpickle.dumps(func), pure=False)
        except Exception as error:
            future = Future()
            future.set_exception(DeepsymError(f"cannot send the job to the cluster: {error}"))
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Any) -> object:
        from distributed import KilledWorker

        try:
            return pickle.loads(out.result())
        except (KilledWorker, CancelledError) as error:
            raise DeepsymError(f"the cluster lost a job: {error}") from error


def _run_serialized_job(payload: bytes) -> bytes:
    import cloudpickle

    try:
        job = pickle.loads(payload)
    except Exception as error:
        raise DeepsymError(
            f"a worker cannot load the job ({error}). "
            "Give each worker the same deepsym, and your own modules"
        ) from error
    return cloudpickle.dumps(job())


def _connect_client(address: str) -> Any:
    distributed = import_optional("distributed", "cluster")
    try:
        return distributed.Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DeepsymError(
            f"cannot reach a Dask scheduler at {address!r} ({error}). "
            "Give the address that it prints, tcp://HOST:PORT"
        ) from error
