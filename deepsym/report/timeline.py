"""The report's section for a run: its steps and their anomaly scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from affordance.abstraction.symbol_table import SymbolTable
from deepsym.formatting import AtomFormatter
from deepsym.report.plots import CHART_MARGINS, Plot
from deepsym.runs import Step
from planner.core.atoms import Outcome, State, format_atom


@dataclass(frozen=True)
class TimelineEntry:
    """A step with its action and outcomes as text."""

    step: Step
    action: str
    planned: str
    observed: str


@dataclass(frozen=True)
class Timeline:
    entries: list[TimelineEntry]
    plot: Plot | None
    """None if no step was monitored."""

    @classmethod
    def from_steps(cls, steps: Sequence[Step], symbol_table: SymbolTable) -> "Timeline":
        formatter = AtomFormatter(symbol_table)

        def convert_to_keys(atoms: State) -> State:
            # A predicate that was renamed after the run keeps the name that it had then.
            keys = symbol_table.keys_by_name
            return frozenset((keys.get(name, name), *terms) for name, *terms in atoms)

        def format_outcome(outcome: Outcome) -> str:
            keyed_outcome = Outcome(convert_to_keys(outcome.add), convert_to_keys(outcome.delete))
            return formatter.format_outcome(keyed_outcome)

        entries = [
            TimelineEntry(
                step,
                format_atom(step.action),
                format_outcome(step.planned),
                format_outcome(step.observed),
            )
            for step in steps
        ]
        return cls(entries, _plot_anomaly_scores(steps))


def _plot_anomaly_scores(steps: Sequence[Step]) -> Plot | None:
    monitored_steps = [
        (number, step, step.surprise, step.threshold)
        for number, step in enumerate(steps, 1)
        if step.surprise is not None and step.threshold is not None
    ]
    scores = np.array([score for _, _, score, _ in monitored_steps])
    thresholds = np.array([threshold for _, _, _, threshold in monitored_steps])
    finite_thresholds = thresholds[np.isfinite(thresholds)]
    finite_values = np.concatenate([scores[np.isfinite(scores)], finite_thresholds])
    if not len(finite_values):
        return None

    low, high = min(0.0, finite_values.min()), finite_values.max()
    if len(finite_thresholds):
        # An extreme score is clipped, so that it does not compress the others. The table lists it.
        high = min(high, low + 3 * (finite_thresholds.max() - low))
    padding = 0.08 * (high - low) or 1.0
    plot = Plot(
        "Surprise at each step, against the dashed threshold",
        size=(760, 210),
        lower_bounds=np.array([0.5, low - padding]),
        upper_bounds=np.array([max(len(steps), 5) + 0.5, high + padding]),
        margins=CHART_MARGINS,
        axis_labels=("step", "surprise"),
    )
    for number, step, score, threshold in monitored_steps:
        if np.isfinite(threshold):
            plot.add_line("threshold", (number - 0.5, threshold), (number + 0.5, threshold))
        clipped_score = float(np.clip(np.nan_to_num(score), low, high))
        plot.add_line("guide", (number, low), (number, clipped_score))
        css_class = "alarm" if step.alarm else "replan" if step.replan else "yes"
        plot.add_circle(css_class, (number, clipped_score), 5)
    return plot
