"""Adam with a learning rate schedule.

It uses torch's functional form, because torch's `Optimizer` classes take seconds to import.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim.adam import adam


@dataclass(frozen=True)
class _ParameterGroup:
    parameters: list[Tensor]
    peak_learning_rate: float
    first_moments: list[Tensor]
    second_moments: list[Tensor]
    step_counts: list[Tensor]

    @classmethod
    def from_parameters(
        cls, parameters: list[Tensor], peak_learning_rate: float
    ) -> "_ParameterGroup":
        return cls(
            parameters,
            peak_learning_rate,
            first_moments=[torch.zeros_like(parameter) for parameter in parameters],
            second_moments=[torch.zeros_like(parameter) for parameter in parameters],
            step_counts=[torch.zeros((), device=parameter.device) for parameter in parameters],
        )


class Adam:
    """Adam with a linear warm-up and a cosine decay.

    Args:
        groups: Pairs of parameters and their peak learning rate. A group may be empty.
    """

    def __init__(self, groups: Sequence[tuple[Iterable[Tensor], float]]) -> None:
        all_groups = [
            _ParameterGroup.from_parameters(list(parameters), peak_learning_rate)
            for parameters, peak_learning_rate in groups
        ]
        self._groups = [group for group in all_groups if group.parameters]

    def step(self, loss: Tensor, progress: float) -> None:
        """Take one gradient step on `loss`. `progress` runs from 0 to 1 over the training."""
        rate_factor = min(1, 0.1 + 10 * progress, 0.51 + 0.5 * math.cos(math.pi * progress**2))
        parameters = [parameter for group in self._groups for parameter in group.parameters]
        gradients = iter(torch.autograd.grad(loss, parameters, materialize_grads=True))
        with torch.no_grad():
            for group in self._groups:
                adam(
                    params=group.parameters,
                    grads=[next(gradients).contiguous() for _ in group.parameters],
                    exp_avgs=group.first_moments,
                    exp_avg_sqs=group.second_moments,
                    max_exp_avg_sqs=[],
                    state_steps=group.step_counts,
                    fused=True,
                    lr=group.peak_learning_rate * rate_factor,
                    beta1=0.9,
                    beta2=0.98,
                    eps=1e-8,
                    weight_decay=0,
                    amsgrad=False,
                    maximize=False,
                )
