"""Default names of linear predicates, from a dominant feature or else from a predicted effect."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from affordance.learning.config import DEFAULT_CONFIG, NamingConfig
from affordance.predicates.bottleneck.linear_predicate import InputEncoder, LinearPredicate
from planner.core.atoms import format_atom
from planner.core.operators import Predicate
from planner.learning.lifting import NOISE, LiftedDataset, LiftedEffect
from planner.learning.trees import Tree


class _Label(NamedTuple):
    """A name or name suffix, and its meaning in words."""

    name: str
    meaning: str


class _Proposal(NamedTuple):
    """A label for the predicate `key`. `score` measures how well it predicts that effect."""

    score: float
    label: _Label
    key: str


def name_linear_predicates(
    predicates: Sequence[LinearPredicate],
    encoder: InputEncoder,
    tables: Sequence[LiftedDataset],
    trees: Sequence[Tree],
    declarations: Mapping[str, Predicate],
    config: NamingConfig = DEFAULT_CONFIG.naming,
) -> dict[str, Predicate]:
    """Return a declaration, by key, for each of `predicates` that a tree tests.

    Each is described by the effect that it predicts best, unless another predicate predicts that
    effect better. `declarations` supplies the names of the predicates in effects.
    """
    predicates_by_key = {predicate.key: predicate for predicate in predicates}
    proposals: list[_Proposal] = []
    for table, tree in zip(tables, trees, strict=True):
        for column in sorted(tree.columns):
            if table.literals[column][0] in predicates_by_key:
                proposals += _propose_effect_labels(table, tree, column, declarations, config)
    proposals.sort(reverse=True)

    named: dict[str, Predicate] = {}
    # The first pass assigns only unique, informative names. The second names the rest.
    for is_strict in (True, False):
        for score, effect_label, key in proposals:
            if key in named:
                continue
            predicate = predicates_by_key[key]
            name, meaning = effect_label
            feature_label = _label_by_feature(predicate, encoder, config)
            if feature_label is not None:
                name, meaning = feature_label.name, f"{feature_label.meaning}; {meaning}"
            is_unique = all(name != declaration.name for declaration in named.values())
            if not is_strict or (is_unique and score > 0):
                named[key] = Predicate(name, predicate.arity, "static", meaning)

    for predicate in predicates:
        if predicate.key in named:
            named[predicate.key] = _describe_required_literals(predicate, named)
    return named


def _describe_required_literals(
    predicate: LinearPredicate, named: Mapping[str, Predicate]
) -> Predicate:
    """Return the declaration of `predicate`, with its domain restrictions in the meaning."""
    declaration = named[predicate.key]
    clauses = []
    for key, argument, value in predicate.required_literals:
        if key in named:
            ordinal = ("first", "second")[argument]
            clauses.append(f"the {ordinal} is {'' if value else 'not '}{named[key].name}")
    if not clauses:
        return declaration
    return replace(declaration, meaning=f"{' and '.join(clauses)}, and {declaration.meaning}")


def _label_by_feature(
    predicate: LinearPredicate, encoder: InputEncoder, config: NamingConfig
) -> _Label | None:
    """Return a label from the dominant feature of `predicate`, or None if there is none."""
    scaler = encoder.static_scaler
    importances = predicate.compute_feature_importances(encoder)
    feature = max(importances, key=importances.__getitem__, default="")
    if importances.get(feature, 0) < config.min_feature_importance:
        return None
    # A binary predicate has three blocks: differences, absolute differences and sums.
    weight_blocks = predicate.weights.reshape(2 * predicate.arity - 1, -1)
    max_sum_weight = (1 - config.min_feature_importance) * np.abs(weight_blocks).sum()
    if np.abs(weight_blocks[2:]).sum() > max_sum_weight:
        return None

    columns = np.flatnonzero(scaler.column_features == feature)
    column = columns[0]
    if "=" in scaler.column_names[column]:
        return _label_by_category(predicate, encoder, feature, columns)
    if predicate.arity == 1:
        weight = weight_blocks[0, column]
        threshold = scaler.mean[column] - predicate.bias / weight * scaler.std[column]
        adjective, preposition = ("high", "above") if weight > 0 else ("low", "below")
        meaning = f"its {feature} is {preposition} about {threshold:.3g}"
        return _Label(f"{adjective}-{feature}", meaning)

    difference_weight, distance_weight = weight_blocks[:2, column]
    if abs(distance_weight) > 2 * abs(difference_weight):
        adjective = "similar" if distance_weight < 0 else "different"
        return _Label(f"{adjective}-{feature}", f"the two have {adjective} values of {feature}")
    adjective = "greater" if difference_weight > 0 else "smaller"
    return _Label(f"{adjective}-{feature}", f"the first has the {adjective} {feature}")


def _label_by_category(
    predicate: LinearPredicate, encoder: InputEncoder, feature: str, columns: np.ndarray
) -> _Label | None:
    """Label `predicate` by its truth table over the one-hot `columns` of `feature`."""
    scaler = encoder.static_scaler
    input_count = len(predicate.weights) // (2 * predicate.arity - 1)
    inputs = np.zeros((len(columns), input_count))
    inputs[:, columns] = (np.eye(len(columns)) - scaler.mean[columns]) / scaler.std[columns]
    if predicate.arity == 2:
        truth_table = predicate.compute_logit(inputs[:, None], inputs[None]) > 0
        is_same = np.eye(len(columns), dtype=bool)
        for adjective, expected_table in (("same", is_same), ("different", ~is_same)):
            if (truth_table == expected_table).all():
                return _Label(f"{adjective}-{feature}", f"the two have the {adjective} {feature}")
        return None

    true_columns = columns[predicate.compute_logit(inputs) > 0]
    values = sorted(scaler.column_names[column].partition("=")[2] for column in true_columns)
    if not values:
        return None
    return _Label(f"{feature}-{'-or-'.join(values)}", f"its {feature} is {' or '.join(values)}")


def _propose_effect_labels(
    table: LiftedDataset,
    tree: Tree,
    column: int,
    declarations: Mapping[str, Predicate],
    config: NamingConfig,
) -> Iterator[_Proposal]:
    """Yield a proposal for each effect of the skill, scored by how well `column` predicts it."""
    skill, arguments = table.scope.skill, table.scope.arguments
    key, *variables = table.literals[column]
    leaves = [leaf for leaf in tree.all_leaves if column in dict(leaf.conditions)]
    row_mask = np.any([table.match_rows(leaf.conditions) for leaf in leaves], axis=0)
    is_true = table.literal_values[row_mask, column]
    effect_indices = table.effect_indices[row_mask]

    labels_by_effect = [set(_label_effect(effect, skill, declarations)) for effect in table.effects]
    labels_by_effect[NOISE] = set()
    if len(set().union(*labels_by_effect)) > config.max_effect_count:
        for labels in labels_by_effect[NOISE + 1 :]:
            labels.add(_Label("works", "changes something"))

    variable_names = [] if variables == arguments else [variable[1:] for variable in variables]
    subject = f"where it holds of {', '.join(variables)}, {format_atom((skill, *arguments))}"
    subject = subject.replace("?", "")
    for label in set().union(*labels_by_effect):
        has_label = np.array([label in labels for labels in labels_by_effect])[effect_indices]
        true_count = has_label[is_true].sum()
        true_rate = true_count / max(is_true.sum(), 1)
        false_rate = has_label[~is_true].sum() / max((~is_true).sum(), 1)
        score = xlogy(true_count, true_rate / (false_rate + 1 / len(is_true)))
        name = "-".join([skill, *variable_names, label.name])
        meaning = (
            f"{subject} {label.meaning} in {true_rate:.0%} of trials, "
            f"against {false_rate:.0%} elsewhere"
        )
        yield _Proposal(float(score), _Label(name, meaning), key)


def _label_effect(
    effect: LiftedEffect, skill: str, declarations: Mapping[str, Predicate]
) -> Iterator[_Label]:
    """Yield a label for each atom of `effect`, or one label if it has no atoms."""
    for verb, atoms in (("gives", effect.add), ("ends", effect.delete)):
        for atom in atoms:
            name = declarations[atom[0]].name
            yield _Label(f"{verb}-{name.removesuffix(f'-by-{skill}')}", f"{verb} {name}")
    if effect.add or effect.delete:
        return
    if effect.cleared_groups:
        yield _Label("scatters", "leaves an object in no particular place")
    else:
        yield _Label("fails", "does nothing")
