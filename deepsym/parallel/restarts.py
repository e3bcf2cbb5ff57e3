"""Random restarts of the stochastic learning stages, run in parallel."""

from contextlib import closing
from dataclasses import dataclass
from functools import partial

from threadpoolctl import threadpool_limits

from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.pipeline import Attempt
from deepsym.parallel.jobs import map_parallel

_Rank = tuple[float, int, int]
"""The negated accuracy, the operator count and the seed. Lower is better."""


@dataclass(frozen=True)
class RestartRunner:
    """Runs `count` restarts on `workers` processes, or on the Dask scheduler at `cluster`."""

    count: int = 1
    workers: int | None = None
    cluster: str | None = None

    def run_and_select_best(self, attempt: Attempt, first_seed: int) -> SymbolicModel:
        """Run `attempt` with consecutive seeds, and return the best model by held-out accuracy.

        Ties go to the model with fewer operators, and then to the lower seed.
        """
        job_arguments = [(first_seed + index,) for index in range(self.count)]
        job = partial(_run_and_rank, attempt)
        with closing(map_parallel(job, job_arguments, self.workers, self.cluster)) as results:
            _, best_model = min(results, key=lambda result: result[0])
        return best_model


def _run_and_rank(attempt: Attempt, seed: int) -> tuple[_Rank, SymbolicModel]:
    with threadpool_limits(1):
        model = attempt(seed)
    accuracy = model.summary.accuracy or 0
    return (-accuracy, len(model.operators), seed), model
