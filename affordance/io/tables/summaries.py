"""Detecting a row of totals or means at the end of a spreadsheet."""

import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from affordance.io.tables.table import Table

_LABEL_PATTERN = re.compile(
    r"((grand|sub)[ -]?)?"
    r"(totals?|sums?|summary|overall|mean|average|avg|median|min|max|count|std|sd|st\.? ?dev)"
    r"[ :.]*(\(.*\))?:?",
    re.IGNORECASE,
)
_NUMBER_PATTERN = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
_TOTAL_PATTERN = re.compile("total|sum", re.IGNORECASE)
_MIN_UNLABELED_TERM_COUNT = 3
"""Without a label, fewer terms or a single column could add up by coincidence."""


def drop_summary_row(table: Table) -> Table:
    """Drop the last row if it is labelled as a total and equals the sums of the columns.

    Raises:
        DeepsymError: If the last row may be either a summary or data.
    """
    if len(table) < 2:
        return table
    last_row = len(table) - 1
    last_cells = {name: table[name][last_row] for name in table.columns if table[name][last_row]}
    numbers = {
        name: float(cell.replace(",", "."))
        for name, cell in last_cells.items()
        if _NUMBER_PATTERN.fullmatch(cell)
    }
    if not numbers:
        return table
    label_column, label = next(iter(last_cells.items()))
    if is_summary_label(label) and (table[label_column] == label).sum() == 1:
        if _TOTAL_PATTERN.search(label) and _are_column_sums(table, numbers, min_term_count=0):
            return table.select_rows(np.arange(last_row))
        reason = f"it begins with {label!r}"
    elif len(numbers) > 1 and _are_column_sums(table, numbers, _MIN_UNLABELED_TERM_COUNT):
        reason = "each of its numbers is the sum of those above"
    else:
        return table
    raise table.create_error(
        last_row,
        f"the last row may be a summary, since {reason}. "
        "Delete the summary rows, or if it is data, move it up",
    )


def is_summary_label(text: str) -> bool:
    """Return whether a last row that begins with `text` may be a summary."""
    return _LABEL_PATTERN.fullmatch(text) is not None


def _are_column_sums(table: Table, totals: Mapping[str, float], min_term_count: int) -> bool:
    """Return whether each total is the sum of its column, excluding the last row.

    Each sum must have at least `min_term_count` nonzero terms.
    """
    for name, total in totals.items():
        texts = table[name].head(-1).str.replace(",", ".", literal=True)
        terms = texts.cast(pl.Float64, strict=False).drop_nulls().to_numpy()
        terms = terms[np.isfinite(terms)]
        is_sum = np.isclose(terms.sum(), total, rtol=1e-4)
        if not is_sum or np.count_nonzero(terms) < min_term_count:
            return False
    return True
