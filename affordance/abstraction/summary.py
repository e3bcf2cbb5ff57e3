"""The scores and diagnostics of a learned model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

LARGE_UNEXPLAINED_FRACTION = 0.25
"""A skill with more unexplained change is reported first, and no goal is then called impossible."""
MAX_UNEXPLAINED_FRACTION = 0.5
MAX_NOISE_FRACTION = 0.1
CALIBRATION_BIN_COUNT = 10
Z_SCORE_95 = 1.959963984540054
"""The half-width of the standard normal distribution's central 95% interval."""


@dataclass(frozen=True)
class Summary:
    """The quality of a learned model.

    Attributes:
        interactions: The number of transitions that it was learned from.
        episodes: The number of episodes in the log.
        held_out: The number of transitions that the network and the scored trees never saw.
        accuracy: The fraction of those whose outcome was the most probable one. None if the log
            is too small to hold any out.
        baseline: The accuracy of always predicting each skill's most frequent outcome.
        noise: The fraction of all transitions whose outcome no rule can express.
        gaps: Sentences about what could not be learned from the log.
        calibration: For each probability bin of the held-out predictions, the mean predicted
            probability, the observed frequency and the sample count.
        unexplained: For each skill, the fraction of its raw change that no rule explains.
        total_unexplained: The same for the whole log.
    """

    interactions: int
    episodes: int
    held_out: int
    accuracy: float | None
    baseline: float | None
    noise: float
    gaps: tuple[str, ...]
    calibration: tuple[tuple[float, float, int], ...]
    unexplained: Mapping[str, float] = field(default_factory=dict)
    total_unexplained: float = 0.0

    @property
    def is_usable(self) -> bool:
        """Whether the rules explain enough of the log to drive a robot."""
        return (
            self.noise <= MAX_NOISE_FRACTION and self.total_unexplained <= MAX_UNEXPLAINED_FRACTION
        )

    def describe_defect(self) -> str:
        """Return why the model is not usable."""
        if self.noise > MAX_NOISE_FRACTION:
            cause = f"in {self.noise:.0%} of its interactions, no rule can state what changed"
        else:
            cause = f"no rule explains {self.total_unexplained:.0%} of the change in it"
        return (
            f"This log cannot support a good model: {cause}. The model is unusable, and run will "
            "not move a robot by it. Check the tracker, and that actions name the objects that "
            "they move, or log more trials."
        )


def format_fractions(fractions: Mapping[str, float]) -> str:
    """Return each skill's fraction as a percentage, as in `put 3%, take 40%`."""
    return ", ".join(f"{skill} {fraction:.0%}" for skill, fraction in fractions.items())


def format_unexplained_warning(fractions: Mapping[str, float]) -> str:
    """Return a sentence that names the skills with a large unexplained fraction, or ""."""
    large_fractions = {
        skill: fraction
        for skill, fraction in fractions.items()
        if fraction > LARGE_UNEXPLAINED_FRACTION
    }
    if not large_fractions:
        return ""
    return f"No rule explains much of the observed change: {format_fractions(large_fractions)}."


def compute_wilson_interval(fraction: float, sample_count: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of a `fraction` observed in `sample_count` samples."""
    if not sample_count:
        return 0.0, 1.0
    weight = Z_SCORE_95**2 / sample_count
    center = fraction + weight / 2
    half_width = math.sqrt(weight * max(0.0, fraction * (1 - fraction)) + weight**2 / 4)
    lower_bound = (center - half_width) / (1 + weight) if fraction > 0 else 0.0
    upper_bound = (center + half_width) / (1 + weight) if fraction < 1 else 1.0
    return lower_bound, upper_bound


def compute_calibration_bins(
    probabilities: np.ndarray, has_occurred: np.ndarray
) -> tuple[tuple[float, float, int], ...]:
    """Return (mean probability, observed frequency, sample count) for each nonempty bin.

    Both arguments have one entry for each outcome with a nonzero predicted probability.
    """
    bin_indices = (probabilities * CALIBRATION_BIN_COUNT).astype(int)
    bin_indices = np.minimum(bin_indices, CALIBRATION_BIN_COUNT - 1)
    bins = []
    for bin_index in np.unique(bin_indices):
        mask = bin_indices == bin_index
        mean_probability = float(probabilities[mask].mean())
        bins.append((mean_probability, float(has_occurred[mask].mean()), int(mask.sum())))
    return tuple(bins)
