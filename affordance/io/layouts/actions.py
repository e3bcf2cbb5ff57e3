"""Each row's action, from a column of names or codes, object columns and numeric arguments."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from affordance.data.log import DiscretizedSkill, add_variant
from affordance.data.scene import format_choices
from affordance.data.validation import prefix_errors
from affordance.io.layouts.description import ArgumentConfig, LogConfig
from affordance.io.standard.steps import factorize_integers
from affordance.io.tables import cells
from affordance.io.tables.table import Table, find_first_index
from planner.core.atoms import Action
from planner.core.errors import DeepsymError

Bin = tuple[str, float]
"""A bin's label, and the argument value with which it is executed."""


@dataclass(frozen=True)
class ActionColumn:
    """Row `r` has the action `actions[codes[r]]`, or none if its code is -1."""

    codes: np.ndarray
    actions: Sequence[Action]
    variants: Mapping[str, DiscretizedSkill]

    def to_series(self, rows: np.ndarray) -> pl.Series:
        """Return the standard table's `action` column for `rows`. Row index -1 gives null."""
        labels = list(map(cells.format_json, self.actions))
        return cells.create_enum_column("action", labels, np.append(self.codes, -1)[rows])


def parse_actions(table: Table, config: LogConfig) -> ActionColumn:
    """Parse each row's skill and objects. `discretize_arguments` handles numeric arguments."""
    default_terms = config.action.objects
    if default_terms is None:
        default_terms = tuple(config.objects) if config.layout == "trials" else ()
    column_by_term = {key: mapping.name for key, mapping in config.objects.items() if mapping.name}
    column_by_term |= {term: term for term in default_terms if term not in config.objects}
    if config.action_column:
        cell_codes, cell_texts = cells.factorize_column(table[config.action_column])
    else:
        cell_codes, cell_texts = np.zeros(len(table), int), [config.action.skill or ""]
    name_columns = {
        term: cells.factorize_column(table[column]) for term, column in column_by_term.items()
    }
    name_codes = [codes for codes, _ in name_columns.values()]
    combination_of_row, first_rows = _factorize_combinations([cell_codes, *name_codes])

    code_by_action: dict[Action, int] = {}
    action_codes = []
    for row in first_rows:
        with prefix_errors(table.locate_row(row)):
            text = ""
            if cell_codes[row] >= 0:
                text = _decode_action_code(cell_texts[cell_codes[row]], config.action.codes)
            action = cells.parse_action_cell(text) if text else None
        if action is None:
            action_codes.append(-1)
            continue
        name_by_term = {
            term: names[codes[row]] if codes[row] >= 0 else ""
            for term, (codes, names) in name_columns.items()
        }
        terms = action[1:] if text.endswith((")", "]")) else default_terms
        objects = [name_by_term.get(term, term) for term in terms]
        action = (action[0], *filter(None, objects))
        action_codes.append(code_by_action.setdefault(action, len(code_by_action)))
    return ActionColumn(np.array(action_codes, int)[combination_of_row], list(code_by_action), {})


def discretize_arguments(
    table: Table, column: ActionColumn, arguments: Mapping[str, ArgumentConfig]
) -> ActionColumn:
    """Replace each skill by one variant per combination of its numeric arguments' bins."""
    if not arguments:
        return column
    skills = sorted({action[0] for action in column.actions})
    bin_indices, bins = {}, {}
    for name, argument in arguments.items():
        bin_indices[name], bins[name] = _bin_argument(table, column, skills, name, argument)
    combination_of_row, first_rows = _factorize_combinations([column.codes, *bin_indices.values()])

    variants: dict[str, DiscretizedSkill] = {}
    code_by_action: dict[Action, int] = {}
    action_codes = []
    for row in first_rows:
        if column.codes[row] < 0:
            action_codes.append(-1)
            continue
        skill, *terms = column.actions[column.codes[row]]
        row_bins = {
            name: bins[name][skill][indices[row]]
            for name, indices in bin_indices.items()
            if indices[row] >= 0
        }
        variant_name = "_".join([skill, *(label for label, _ in row_bins.values())])
        if row_bins:
            if variant_name in skills:
                raise table.create_error(
                    row, f"the variant {variant_name!r} would have a skill's name: rename its value"
                )
            values = {name: value for name, (_, value) in row_bins.items()}
            add_variant(variants, variant_name, DiscretizedSkill(skill, values))
        numeric_positions = {arguments[name].position for name in row_bins}
        objects = [term for index, term in enumerate(terms, 1) if index not in numeric_positions]
        action = (variant_name, *objects)
        action_codes.append(code_by_action.setdefault(action, len(code_by_action)))
    codes = np.array(action_codes, int)[combination_of_row]
    return ActionColumn(codes, list(code_by_action), dict(sorted(variants.items())))


def _bin_argument(
    table: Table, column: ActionColumn, skills: list[str], name: str, argument: ArgumentConfig
) -> tuple[np.ndarray, dict[str, list[Bin]]]:
    """Return each row's bin index, or -1 if its skill lacks the argument, and the bins by skill."""
    unknown_skills = sorted(set(argument.skills) - set(skills))
    if unknown_skills:
        raise DeepsymError(
            f"action.arguments.{name} is for {format_choices(unknown_skills)}, "
            f"but the skills are: {format_choices(skills)}"
        )
    skill_of_action = [skills.index(action[0]) for action in column.actions]
    skill_of_row = np.array([*skill_of_action, -1])[column.codes]
    values = _parse_argument_values(table, column, name, argument)
    bin_indices = np.full(len(table), -1)
    bins_by_skill = {}
    for skill_index, skill in enumerate(skills):
        rows = np.flatnonzero(skill_of_row == skill_index)
        is_missing = np.isnan(values[rows])
        has_argument = skill in argument.skills if argument.skills else not is_missing.all()
        if not has_argument:
            continue
        missing_index = find_first_index(is_missing)
        if missing_index is not None:
            raise table.create_error(
                rows[missing_index], f"{skill!r} needs a number for its argument {name!r}"
            )
        bin_indices[rows], centers = _assign_bins(values[rows], argument)
        if isinstance(argument.values, dict):
            labels = list(argument.values)
        else:
            labels = _format_bin_labels(name, centers)
        bins_by_skill[skill] = list(zip(labels, centers, strict=True))
    return bin_indices, bins_by_skill


def _factorize_combinations(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each row's combination of codes, and each combination's first row."""
    indices = np.zeros(len(columns[0]), int)
    for codes in columns:
        _, indices = factorize_integers(indices * (codes.max(initial=0) + 2) + codes + 1)
    return indices, cells.find_first_rows(indices, indices.max(initial=-1) + 1)


def _decode_action_code(cell: str, action_by_code: Mapping[str, str]) -> str:
    """Return the action text for `cell`, or "" for none. 3, 3.0 and 3,0 are the same code."""
    if not action_by_code:
        return re.sub(r"^(\d+)[.,]0+$", r"\1", cell)
    if cell in action_by_code:
        return action_by_code[cell].strip()
    number = _parse_float(cell.replace(",", "."))
    for code, action_text in action_by_code.items():
        if code.lower() == cell.lower() or _parse_float(code) == number:
            return action_text.strip()
    if cell.lower() in cells.NULL_TOKENS:
        return ""
    raise DeepsymError(
        f"action.codes lacks {cell!r}. It has: {format_choices(action_by_code)}. "
        'A code for no skill maps to ""'
    )


def _parse_float(text: str) -> float:
    """Return NaN if `text` is not a number."""
    try:
        return float(text)
    except ValueError:
        return np.nan


def _parse_argument_values(
    table: Table, column: ActionColumn, name: str, argument: ArgumentConfig
) -> np.ndarray:
    """Return the argument's value in each row, or NaN, shape (row_count,)."""
    position = argument.position
    if position is None:
        return cells.parse_numbers(table, argument.column or name)
    value_of_action = [
        _parse_float(action[position]) if position < len(action) else np.nan
        for action in column.actions
    ]
    values = np.array([*value_of_action, np.nan])
    return np.where(np.isfinite(values), values, np.nan)[column.codes]


def _assign_bins(values: np.ndarray, argument: ArgumentConfig) -> tuple[np.ndarray, list[float]]:
    """Return the bin index of each value, and the representative value of each bin."""
    bin_count, period = argument.bins or 0, argument.period
    if bin_count and not period:
        edges = np.linspace(values.min(), values.max(), bin_count + 1)[1:-1]
        _, indices = np.unique(np.digitize(values, edges), return_inverse=True)
        medians = [
            float(np.quantile(values[indices == index], 0.5, method="lower"))
            for index in range(indices.max() + 1)
        ]
        return indices, medians

    if isinstance(argument.values, dict):
        centers = list(argument.values.values())
    else:
        centers = list(argument.values)
    if period and not centers:
        centers = [period * index / bin_count for index in range(bin_count)]
        if values.min() < 0:  # The logged angles are centered on zero.
            centers = [center - period if center > period / 2 else center for center in centers]
    differences = values[:, None] - centers
    if period:
        differences = (differences + period / 2) % period - period / 2
    return np.abs(differences).argmin(axis=1), centers


def _format_bin_labels(argument_name: str, centers: Sequence[float]) -> list[str]:
    """Return labels such as `angle_minus_0p5`, with enough digits to distinguish `centers`."""
    for digit_count in range(3, 18):
        # Adding 0.0 turns -0.0 into 0.0.
        numerals = [
            np.format_float_positional(center + 0.0, digit_count, fractional=False, trim="-")
            for center in centers
        ]
        if len(set(numerals)) == len(set(centers)):
            break
    suffixes = [numeral.replace("-", "minus_").replace(".", "p") for numeral in numerals]
    return [f"{argument_name}_{suffix}" for suffix in suffixes]
