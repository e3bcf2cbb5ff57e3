"""The check before a run reports success.

A current observation must show the goal's objects, and satisfy its constraints on raw values.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from affordance.abstraction.goals import CompiledGoal
from affordance.abstraction.state_estimator import StateEstimator
from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.scene import parse_scene_facts
from affordance.predicates.discrete import NO_VALUE
from affordance.predicates.fluents import format_relation_key, format_value_key
from affordance.predicates.spatial.relations import NO_RELATION
from affordance.preprocessing.schema import POSITION_FEATURE, format_feature_name
from affordance.verification.constraints import is_below, is_in_contact
from affordance.verification.measured_scene import MeasuredScene
from affordance.verification.tolerances import ACCEPTANCE_SIGMAS
from affordance.verification.workspace import check_units_and_frame
from deepsym.runs import Step
from planner.core.atoms import State, format_atom
from planner.core.errors import DeepsymError


@dataclass(frozen=True)
class Verification:
    """The result of checking a goal whose atoms hold.

    Attributes:
        violations: The reasons why success cannot be reported. It is empty on success.
        inferred_objects: The goal's objects that the plan occluded, for which the last observed
            values are used.
    """

    violations: tuple[str, ...]
    inferred_objects: tuple[str, ...] = ()


@dataclass
class GoalVerifier:
    """Verifies `goal` against raw observations. Call `record_step` after each step."""

    symbolic_model: SymbolicModel
    goal: CompiledGoal
    _occluding_atoms: dict[str, State] = field(default_factory=dict)
    """For each unobserved object, the planned add effects of the step in which it disappeared."""

    def record_step(self, step: Step, estimator: StateEstimator) -> None:
        added_atoms = step.observed.add if step.observed == step.planned else frozenset()
        self._occluding_atoms = {
            name: self._occluding_atoms.get(name, added_atoms)
            for name in estimator.unobserved_objects
        }

    def verify_goal(self, estimator: StateEstimator) -> Verification:
        scene = MeasuredScene(self.symbolic_model.abstraction.fluents, estimator.scene)
        try:
            check_units_and_frame(self.symbolic_model.get_value_statistics().ranges, scene)
        except DeepsymError as error:
            return Verification((str(error),))

        occluded_objects = {
            name
            for name in estimator.unobserved_objects
            if self._is_occluded_by_plan(name, scene, estimator.state)
        }
        missing_objects = estimator.unobserved_objects - occluded_objects
        violations = [
            f"{name} has no fresh, finite observation"
            for name in sorted(self._select_required_objects(missing_objects, estimator))
        ]
        if not violations:
            violations = [
                constraint.describe_violation(scene)
                for constraint in self.goal.constraints
                if not constraint.holds(scene, ACCEPTANCE_SIGMAS)
            ]
        false_facts = self.goal.unlearned_facts - parse_scene_facts(estimator.scene)
        violations += [f"{format_atom(fact)} does not hold" for fact in false_facts]
        if not self.goal.constraints:
            violations += self._describe_undecided_negations(scene)
        return Verification(tuple(violations), tuple(sorted(occluded_objects & self.goal.objects)))

    def _select_required_objects(
        self, missing_objects: set[str], estimator: StateEstimator
    ) -> set[str]:
        """Return the `missing_objects` that the goal names, or all if its variables need one."""
        named_objects = missing_objects & self.goal.objects
        if named_objects or not missing_objects or not self.goal.has_variables:
            return named_objects
        observed_objects = set(estimator.objects) - missing_objects
        observed_state = frozenset(
            atom for atom in estimator.state if missing_objects.isdisjoint(atom[1:])
        )
        if self.goal.formula.holds(observed_state, observed_objects):
            return set()
        return missing_objects

    def _is_occluded_by_plan(self, name: str, scene: MeasuredScene, state: State) -> bool:
        """Return whether `name` disappeared as a planned effect covered it or its stack.

        That effect must still hold in `state`.
        """
        stack = _find_stack(name, scene)
        persisting_atoms = self._occluding_atoms.get(name, frozenset()) & state
        derived_names = self.symbolic_model.domain.get_predicate_names("derived")
        return any(
            atom[-1] in stack and atom[1:2] != (name,)
            for atom in persisting_atoms
            if atom[0] not in derived_names
        )

    def _describe_undecided_negations(self, scene: MeasuredScene) -> Iterator[str]:
        """Yield a message for each negative literal that holds only for lack of a predicate.

        A value that no predicate describes satisfies a negation, but is no evidence for it.
        """
        formula = self.goal.formula
        negated_atoms = {atom for child in formula.list_subformulas() for atom in child.forbids}
        negated_atoms.update(atom for negation in formula.negations for atom in negation.requires)
        relation_keys = set(map(format_relation_key, range(len(scene.fluents.relations))))
        for key, *objects in sorted(
            self.symbolic_model.symbol_table.convert_to_keys(negated_atoms)
        ):
            if not objects or objects[0] not in scene.names:
                continue
            name, *references = objects
            yield from _describe_unclassified_values(scene, key, name)
            is_relation = bool(references) and key in relation_keys
            if is_relation and self._has_unclassified_contact(scene, name, references[0]):
                yield (
                    f"{name} is still at {references[0]}, "
                    "in a pose that no learned relation describes"
                )

    def _has_unclassified_contact(self, scene: MeasuredScene, name: str, reference: str) -> bool:
        """Return whether `name` rests on `reference`, in no learned relation or free region."""
        if scene.get_relation(name) != NO_RELATION:
            return False
        if reference not in scene.names or is_below(scene, name, reference):
            return False
        free_regions = [
            region
            for region in self.symbolic_model.get_value_statistics().free_regions
            if region.object_type == scene.get_object_type(name)
        ]
        if any(region.contains(scene.get_value(name, POSITION_FEATURE)) for region in free_regions):
            return False
        contact_radius = max((region.contact_radius for region in free_regions), default=0.0)
        return is_in_contact(scene, name, reference, contact_radius)


def _find_stack(name: str, scene: MeasuredScene) -> set[str]:
    """Return the connected component of `name` in the graph of reference objects."""
    references = {member: scene.get_reference(member) for member in scene.names}
    stack = {name}
    for _ in scene.names:
        supports = {references[member] for member in stack}
        loads = {member for member, reference in references.items() if reference in stack}
        stack |= supports | loads
    return stack


def _describe_unclassified_values(scene: MeasuredScene, key: str, name: str) -> Iterator[str]:
    """Yield a message if `key` is a discrete value of a feature for which `name` has none."""
    for index, discretizer in enumerate(scene.fluents.discretizers):
        value_count = len(discretizer.discrete_values)
        value_keys = {format_value_key(index, value_index) for value_index in range(value_count)}
        if key not in value_keys or scene.get_object_type(name) not in discretizer.object_types:
            continue
        if scene.get_level(name, index) == NO_VALUE:
            feature = format_feature_name(discretizer.feature)
            value = scene.format_value(name, discretizer.feature)
            yield f"the {feature} of {name} is {value}, which lies in no learned level"
