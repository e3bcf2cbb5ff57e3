"""Split conformal thresholds for anomaly scores."""

import logging
import math
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np

from planner.core.errors import DeepsymError

DEFAULT_FALSE_ALARM_RATE = 0.01
"""The upper bound on the default rate, per skill execution."""
DEFAULT_RATE_CONFIDENCE = 0.8
"""The probability that the bound holds for one log. A conformal bound holds only on average."""
PREFERRED_FALSE_ALARM_RATE = 0.002
"""The default rate, unless outliers in the log would then set the threshold and hide faults."""
MAX_THRESHOLD_INCREASE_NATS = 2 * math.log(DEFAULT_FALSE_ALARM_RATE / PREFERRED_FALSE_ALARM_RATE)
"""Twice the difference between the two rates' thresholds in a log without outliers."""
CALIBRATION_FRACTION = 0.38
"""The fraction of a log that is held out for calibration."""
ALIGNMENT_QUANTILE = 0.9
"""The quantile at which frame scores are aligned with outcome scores."""


@dataclass(frozen=True)
class Calibration:
    """The anomaly scores of held-out executions, from which thresholds are computed."""

    scores: np.ndarray
    """The maximum corrected score of each execution, in nats and in ascending order."""
    mean_object_count: float
    """The mean number of objects in those executions."""
    interaction_count: int
    """The number of interactions in the whole log."""
    frame_score_offset: float = 0.0
    """Subtracted from frame scores, whose maximum would otherwise hide a faulty outcome."""

    @classmethod
    def fit(
        cls, scores: np.ndarray, object_counts: np.ndarray, interaction_count: int
    ) -> "Calibration":
        """Calibrate on the maximum score and the number of objects of each execution."""
        mean_object_count = max(float(object_counts.mean()), 1.0) if len(object_counts) else 1.0
        uncorrected = cls(scores, mean_object_count, interaction_count)
        corrected_scores = scores - uncorrected.compute_object_correction(object_counts)
        return replace(uncorrected, scores=np.sort(corrected_scores))

    @classmethod
    def fit_with_frames(
        cls,
        outcome_scores: np.ndarray,
        frame_scores: np.ndarray,
        object_counts: np.ndarray,
        interaction_count: int,
    ) -> "Calibration":
        """Calibrate on the outcome score and the maximum frame score of each execution."""
        frame_quantile = np.quantile(frame_scores, ALIGNMENT_QUANTILE)
        outcome_quantile = np.quantile(outcome_scores, ALIGNMENT_QUANTILE)
        offset = max(float(frame_quantile - outcome_quantile), 0.0)
        scores = np.maximum(outcome_scores, frame_scores - offset)
        return replace(cls.fit(scores, object_counts, interaction_count), frame_score_offset=offset)

    def compute_object_correction(self, object_count: np.ndarray | int) -> np.ndarray:
        """Return the multiple-testing correction to subtract from scores in a large scene."""
        return np.log(np.maximum(object_count / self.mean_object_count, 1))

    def describe_sample_shortage(self, rate: float = DEFAULT_FALSE_ALARM_RATE) -> str:
        """Return why the log is too small for the false-alarm `rate`, or "" if it is not."""
        if self._compute_conformal_rank(rate):
            return ""
        sample_count = len(self.scores)
        min_rate = 1 / (sample_count + 1)
        min_percentage = math.ceil(min_rate * 1e4) / 100
        interactions_per_sample = self.interaction_count * min_rate if sample_count else 0
        required_count = math.ceil(max(interactions_per_sample, 1 / CALIBRATION_FRACTION) / rate)
        return (
            f"the log is too small for a false-alarm rate of {100 * rate:.2g}%: its {sample_count} "
            f"held-out executions of this class support {min_percentage:g}% or more. "
            f"That rate takes about {required_count:,} interactions"
        )

    def compute_threshold(self, rate: float | None) -> float:
        """Return the score, in nats, that a nominal execution exceeds with probability `rate`.

        Args:
            rate: The false-alarm rate. None selects the default or, with a warning if the log is
                too small for that, the lowest rate that the log supports.

        Raises:
            DeepsymError: If `rate` is not a fraction, or the log is too small for it.
        """
        if rate is None:
            return self._default_threshold
        if not (isinstance(rate, Real) and 0 < rate < 1):
            raise DeepsymError(
                f"the false-alarm rate is {rate!r}: give a fraction between 0 and 1, such as 0.01"
            )
        shortage = self.describe_sample_shortage(rate)
        if shortage:
            raise DeepsymError(shortage)
        return self._select_threshold(rate, self._compute_conformal_rank(rate))

    @cached_property
    def _default_threshold(self) -> float:
        from scipy.special import bdtr

        shortage = self.describe_sample_shortage()
        if shortage:
            logging.getLogger("deepsym").warning("%s", shortage)
        sample_count = len(self.scores)
        binomial_cdf = bdtr(np.arange(sample_count), sample_count, DEFAULT_FALSE_ALARM_RATE)
        confident_rank = int(np.count_nonzero(binomial_cdf <= 1 - DEFAULT_RATE_CONFIDENCE))
        fallback_threshold = self._select_threshold(DEFAULT_FALSE_ALARM_RATE, confident_rank)
        preferred_rank = self._compute_conformal_rank(PREFERRED_FALSE_ALARM_RATE)
        preferred_threshold = self._select_threshold(PREFERRED_FALSE_ALARM_RATE, preferred_rank)
        if preferred_threshold <= fallback_threshold + MAX_THRESHOLD_INCREASE_NATS:
            return preferred_threshold
        return fallback_threshold

    def _select_threshold(self, rate: float, rank: int) -> float:
        """Return the `rank`-th largest score, or the largest for rank 0."""
        if not len(self.scores):
            return math.inf
        # Without noise every score may be near 0, yet an outcome likelier than `rate` is no fault.
        return max(float(self.scores[-max(rank, 1)]), -math.log(rate))

    def _compute_conformal_rank(self, rate: float) -> int:
        """Return the largest k with k / (n + 1) <= `rate`, for n scores.

        A new execution exceeds the k-th largest score with a probability of at most k / (n + 1).
        """
        return min(math.floor(rate * (len(self.scores) + 1) + 1e-9), len(self.scores))
