"""From a user's goal to a formula for the planner and constraints on the raw values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import cast

import numpy as np

from affordance.abstraction import scenes
from affordance.abstraction.goals.examples import ExampleInterpreter, GoalExample
from affordance.abstraction.scene_decoder import decode_outcome
from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.scene import Scene, format_choices
from affordance.preprocessing.schema import POSITION_FEATURE
from affordance.verification.constraints import Constraint, OffsetConstraint
from affordance.verification.measured_scene import MeasuredScene
from affordance.verification.tolerances import REJECTION_SIGMAS
from planner.core.atoms import Outcome, State
from planner.core.errors import DeepsymError
from planner.core.goals import Goal
from planner.pddl.goal_parser import parse_goal

GoalLike = Scene | Sequence[Scene] | str | Goal
Tolerances = Mapping[str, float]
MAX_LISTED_VIOLATIONS = 3


@dataclass(frozen=True)
class CompiledGoal:
    """A goal, as understood for one start scene.

    Attributes:
        formula: The goal's atoms, by name.
        objects: The objects that must be observed for success.
        constraints: Its binding values.
        unlearned_facts: Facts that must still hold, although no rule mentions them.
        ignored: The object and feature of each stated by-product.
        unreachable_values: A description of each binding value that reaching `formula` would not
            produce.
        by_product_differences: The same for by-products, if they are all that tells the goal from
            the start.
    """

    formula: Goal
    objects: frozenset[str]
    constraints: tuple[Constraint, ...] = ()
    unlearned_facts: State = frozenset()
    ignored: tuple[tuple[str, str], ...] = ()
    unreachable_values: tuple[str, ...] = ()
    by_product_differences: tuple[str, ...] = ()

    @property
    def has_variables(self) -> bool:
        return any(part.variables for part in self.formula.list_subformulas())

    @property
    def refusal_reason(self) -> str:
        """Why the goal is refused without a search. It is empty if the goal is accepted."""
        if self.unreachable_values:
            return (
                "no learned rule produces a value of the goal: "
                f"{join_violations(self.unreachable_values)}"
            )
        if self.by_product_differences:
            return (
                "the goal differs from the scene only in values that skills change and no skill "
                "sets: "
                f"{join_violations(self.by_product_differences)}"
            )
        return ""


def join_violations(violations: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(violations))
    remainder = (
        f"; and {len(distinct) - MAX_LISTED_VIOLATIONS} more"
        if len(distinct) > MAX_LISTED_VIOLATIONS
        else ""
    )
    return "; ".join(distinct[:MAX_LISTED_VIOLATIONS]) + remainder


def compile_goal(
    symbolic_model: SymbolicModel,
    goal: GoalLike,
    scene: Scene,
    objects: Sequence[str],
    tolerances: Tolerances | None = None,
) -> CompiledGoal:
    """Interpret `goal` for the start `scene`, which has `objects`.

    Raises:
        DeepsymError: If the goal names an object, feature, category or fact that is unknown, or
            asks for nothing.
    """
    if isinstance(goal, str | Goal):
        if tolerances:
            raise DeepsymError(
                "tolerance applies to the values of a goal scene, but the goal is a formula"
            )
        formula = (
            goal if isinstance(goal, Goal) else parse_goal(goal, symbolic_model.domain, objects)
        )
        terms = {
            term
            for part in formula.list_subformulas()
            for atom in part.requires | part.forbids
            for term in atom[1:]
        }
        return CompiledGoal(formula, frozenset(terms.intersection(objects)))
    goal_scenes = cast("Sequence[Scene]", goal if isinstance(goal, Sequence) else [goal])
    if not goal_scenes:
        raise DeepsymError("the goal is an empty list: give one or more example scenes")
    start = MeasuredScene(
        symbolic_model.abstraction.fluents, scene, symbolic_model.get_value_statistics().effectors
    )
    checked_tolerances = _check_tolerances(tolerances or {}, start)
    examples = [
        ExampleInterpreter(
            symbolic_model, goal_scene, start, objects, checked_tolerances
        ).interpret()
        for goal_scene in goal_scenes
    ]
    return _combine_examples(symbolic_model, examples, start, objects)


def _check_tolerances(tolerances: Tolerances, start: MeasuredScene) -> dict[str, float]:
    """Return `tolerances` under the scene's spelling of each feature."""
    if not isinstance(tolerances, Mapping):
        raise DeepsymError(
            f'tolerance is {tolerances!r}: give a number for each feature, as in {{"x": 0.02}}'
        )
    numeric_columns = {
        column
        for values in start.stated_values.values()
        for column in values
        if not isinstance(values[column], str)
    }
    spellings = {column.lower(): column for column in numeric_columns}
    checked: dict[str, float] = {}
    for feature, tolerance in tolerances.items():
        column = feature if feature in numeric_columns else spellings.get(str(feature).lower())
        if column is None:
            raise DeepsymError(
                f"tolerance names {feature!r}, which is no numeric feature of the scene. "
                f"Those are: {format_choices(sorted(numeric_columns))}"
            )
        if not isinstance(tolerance, Real) or not math.isfinite(tolerance) or tolerance < 0:
            raise DeepsymError(
                f"the tolerance of {feature!r} is {tolerance!r}: give a finite number, 0 or more"
            )
        checked[column] = float(tolerance)
    return checked


def _combine_examples(
    symbolic_model: SymbolicModel,
    examples: Sequence[GoalExample],
    start: MeasuredScene,
    objects: Sequence[str],
) -> CompiledGoal:
    first, *others = examples
    name_atoms = symbolic_model.symbol_table.convert_to_names
    required = frozenset(first.required.intersection(*(example.required for example in others)))
    forbidden = frozenset(first.forbidden.intersection(*(example.forbidden for example in others)))
    constraints = [constraint for constraint in first.constraints if _is_agreed(constraint, others)]
    alternatives = []
    for height in _find_agreed_heights(examples, constraints):
        constraints.append(height)
        if height.is_planned:
            places = {example.relation_atoms[height.name] for example in examples}
            alternatives.append(Goal(forbids=name_atoms(places)))
    formula = Goal(name_atoms(required), name_atoms(forbidden), negations=tuple(alternatives))
    by_products = [constraint for constraint in first.by_products if _is_agreed(constraint, others)]
    facts = frozenset(
        first.unlearned_facts.intersection(*(example.unlearned_facts for example in others))
    )
    if formula == Goal() and not (constraints or by_products or facts):
        raise DeepsymError(
            "the goal scene decides nothing: give its objects values that all its examples share, "
            "or write a formula over: "
            f"{format_choices(sorted(symbolic_model.symbol_table.keys_by_name))}"
        )

    state = scenes.abstract_scenes(symbolic_model, [start.scene]).states[0]
    keyed_state = symbolic_model.symbol_table.convert_to_keys(state)
    change = Outcome(required - keyed_state, forbidden & keyed_state)
    predicted_scene = (
        decode_outcome(start.fluents, start.scene, start.names, start.measures, change)
        if change
        else None
    )
    predicted = MeasuredScene(start.fluents, predicted_scene) if predicted_scene else start
    unreachable = [
        constraint.describe_violation(start)
        for constraint in constraints
        if _is_missing(constraint, start)
        or not (constraint.is_planned or constraint.holds(predicted, REJECTION_SIGMAS))
    ]
    differing = [
        item.describe_violation(start)
        for item in by_products
        if not item.holds(start, REJECTION_SIGMAS)
    ]
    return CompiledGoal(
        formula,
        frozenset(
            {name for atom in required for name in atom[1:]} | {item.name for item in constraints}
        ),
        tuple(constraints),
        facts,
        tuple(dict.fromkeys(value for example in examples for value in example.ignored)),
        tuple(unreachable),
        tuple(differing) if formula.holds(state, objects) else (),
    )


def _is_missing(constraint: Constraint, scene: MeasuredScene) -> bool:
    return constraint.feature in scene.measures.values and not scene.has_feature(
        constraint.name, constraint.feature
    )


def _is_agreed(constraint: Constraint, examples: Sequence[GoalExample]) -> bool:
    return all(
        (constraint.name, constraint.feature) in example.stated_features
        and constraint.holds(example.scene, REJECTION_SIGMAS)
        for example in examples
    )


def _find_agreed_heights(
    examples: Sequence[GoalExample], agreed: Sequence[Constraint]
) -> Iterator[OffsetConstraint]:
    """Yield the height of each object on whose position the examples otherwise disagree.

    A height is planned if every example has the object in a learned place, since any of those then
    produces it.
    """
    first, *others = examples
    if first.scene.is_horizontal.all():
        return
    positioned = {
        constraint.name
        for constraint in first.constraints
        if constraint.feature == POSITION_FEATURE
    }
    for name in sorted(
        positioned
        - {constraint.name for constraint in agreed if constraint.feature == POSITION_FEATURE}
    ):
        height = OffsetConstraint(
            first.scene,
            name,
            POSITION_FEATURE,
            name,
            np.where(first.scene.is_horizontal, np.inf, 0.0),
        )
        if _is_agreed(height, others):
            yield replace(
                height, is_planned=all(name in example.relation_atoms for example in examples)
            )
