"""The network's inputs: observations expressed relative to each mixture component."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

LOG_ZERO = -1e4
"""A finite substitute for log(0), which keeps sums finite."""


@dataclass(frozen=True)
class MixtureInputs:
    """One feature's observations, compared with each component of its mixture.

    All arrays have the same batch axes. Lengths are in sensor standard deviations.
    """

    residual: np.ndarray
    """[..., component, axis]: the observation minus the component's mean, or NaN if unobserved."""
    std: np.ndarray
    """[..., component, axis]"""
    log_prior: np.ndarray
    """[..., component]: estimated from counts alone. The network refines it."""
    penalty: np.ndarray
    """[..., component]: nats added to the anomaly score. Infinite for an excluded component."""

    @classmethod
    def concatenate_batches(cls, batches: Sequence["MixtureInputs"]) -> "MixtureInputs":
        """Join `batches` along their first axis."""
        arrays_by_field = zip(*(batch._list_arrays() for batch in batches), strict=True)
        return cls(*map(np.concatenate, arrays_by_field))

    def select_rows(self, mask: np.ndarray) -> "MixtureInputs":
        """Return the entries that a boolean `mask` over the batch axes selects."""
        return MixtureInputs(*(array[mask] for array in self._list_arrays()))

    def flatten_batch(self) -> "MixtureInputs":
        """Return these inputs with a single batch axis."""
        batch_ndim = self.log_prior.ndim - 1
        arrays = (array.reshape(-1, *array.shape[batch_ndim:]) for array in self._list_arrays())
        return MixtureInputs(*arrays)

    @property
    def squared_distance(self) -> np.ndarray:
        """[..., component]: the squared Mahalanobis distance, infinite if excluded."""
        squared_distance = np.nansum((self.residual / self.std) ** 2, axis=-1)
        return np.where(np.isinf(self.penalty), np.inf, squared_distance)

    def _list_arrays(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)]


@dataclass(frozen=True)
class SequenceDataset:
    """One sequence for each object. A row is one object at one time step."""

    inputs: np.ndarray
    """[row, input]"""
    mixture_inputs: tuple[MixtureInputs, ...]
    """One for each feature, with the batch axis [row]."""
    rows: np.ndarray
    """[sequence, time]: row indices, padded with -1."""
