"""Dead-end analysis of a plan, which adds a policy if an unplanned outcome may be unrecoverable."""

import contextlib
import importlib.util
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

from planner.core.atoms import Action, Atom, ConditionalEffect, State
from planner.core.deadlines import iterate_until
from planner.core.plans import DeadEndStatus, Plan, Policy, Problem
from planner.core.semantics import compute_successors, find_applicable_operator
from planner.grounding.budget import Budget, SizeLimitError
from planner.grounding.grounding import GroundEffect, GroundOperator, ground_domain
from planner.search.config import SearchConfig
from planner.search.policy import PolicySolverError, compute_policy
from planner.search.probability import compute_distributions
from planner.search.state_graph import StateGraph, find_almost_sure_states

_PROBABILITY_EPSILON = 1e-9
_TIMEOUT_CAUSE = "time ran out"
_MISSING_SOLVER_CAUSE = (
    'that needs scikit-decide. In the deepsym checkout, run: pip install ".[policy]"'
)


def assess_dead_ends(problem: Problem, plan: Plan, config: SearchConfig) -> Plan:
    """Return `plan` with `dead_ends` and `policy` set, as far as `problem.deadline` allows."""
    analyzer = _DeadEndAnalyzer(problem, config)
    steps = zip((problem.state, *plan.states), plan.actions, plan.states, strict=False)
    try:
        is_almost_sure = plan.probability > 1 - config.dead_end_tolerance
        if is_almost_sure or all(analyzer.is_locally_recoverable(*step) for step in steps):
            return replace(plan, dead_ends=DeadEndStatus.NONE)
        if importlib.util.find_spec("skdecide") is None:
            return _mark_unassessed(plan, _MISSING_SOLVER_CAUSE)
        return analyzer.analyze_globally(plan)
    except PolicySolverError as error:
        return _mark_unassessed(plan, str(error))
    except SizeLimitError:
        return _mark_unassessed(plan, "the task is too large")
    except TimeoutError:
        return _mark_unassessed(plan, _TIMEOUT_CAUSE)


def _mark_unassessed(plan: Plan, cause: str) -> Plan:
    reason = f"dead ends were not assessed: {cause}"
    return replace(plan, dead_ends=DeadEndStatus.NOT_ASSESSED, reason=reason)


def _find_relevant_predicates(problem: Problem) -> frozenset[str]:
    """Return the predicates of all conditions. States that differ only in others are equivalent."""
    formulas = problem.goal.list_subformulas()
    if problem.avoid:
        formulas += problem.avoid.list_subformulas()
    conditions = [formula.requires | formula.forbids for formula in formulas]
    conditions += [
        operator.requires | operator.forbids
        for operator in problem.domain.operators
        if not operator.is_no_op
    ]
    conditions += [
        effect.requires | effect.forbids for effect in problem.domain.list_conditional_effects()
    ]
    return frozenset(atom[0] for atoms in conditions for atom in atoms)


class _DeadEndAnalyzer:
    """Analyzes `problem` over states that are projected onto its relevant predicates."""

    def __init__(self, problem: Problem, config: SearchConfig) -> None:
        self._problem = problem
        self._config = config
        self._budget = Budget(config.max_assessment_size, problem.deadline)
        self._predicates = _find_relevant_predicates(problem)
        self._has_effect_variables = any(
            effect.variables for effect in problem.domain.list_conditional_effects()
        )

    def is_locally_recoverable(self, state: State, action: Action, planned_state: State) -> bool:
        """Return whether `planned_state` is almost surely reachable after any outcome of `action`.

        The recovery may use only the objects that the step's operator binds. If an effect has
        variables, an action can change any object, so the analysis includes all objects.
        """
        problem, budget = self._problem, self._budget
        tolerance = self._config.dead_end_tolerance
        step = (problem.domain, problem.objects, state, action, problem.deadline)
        match = find_applicable_operator(*step)
        source, target = self._project_atoms(state), self._project_atoms(planned_state)
        deviation_probability = sum(
            probability
            for successor, probability in compute_successors(*step).items()
            if self._project_atoms(successor) not in (source, target)
        )
        if match is None or deviation_probability < tolerance:
            return True

        _, binding = match
        local_objects = set(problem.objects if self._has_effect_variables else binding.values())
        local_source = frozenset(atom for atom in source if local_objects.issuperset(atom[1:]))
        context_atoms = source - local_source
        local_target = target - context_atoms
        grounding = ground_domain(problem.domain, sorted(local_objects), local_source, budget)
        graph = StateGraph(
            self._project_operators(grounding.operators),
            is_goal=lambda local_state: local_state == local_target,
            is_allowed=lambda local_state: problem.is_allowed(local_state | context_atoms),
            initial_states=[local_source],
        )
        while graph.expand_layer(self._config.max_local_edge_count, budget):
            # The planned action itself must be safe. If only another one is, a policy is needed.
            source_edges = graph.edges[local_source]
            graph.edges[local_source] = [edge for edge in source_edges if edge.action == action]
            if local_source in find_almost_sure_states(graph, tolerance, problem.deadline):
                return True
        return False

    def analyze_globally(self, plan: Plan) -> Plan:
        """Analyze graphs of increasing size around `plan`, and return the last complete result."""
        problem, deadline = self._problem, self._problem.deadline
        grounding = ground_domain(problem.domain, problem.objects, problem.state, self._budget)
        constant_atoms = self._project_atoms(grounding.constant_atoms)
        operators = self._project_operators(grounding.operators, constant_atoms)
        trajectory = [
            self._project_atoms(state) - constant_atoms for state in (problem.state, *plan.states)
        ]
        open_loop_states = [
            self._project_atoms(state) - constant_atoms
            for state in iterate_until(deadline, self._list_open_loop_states(plan))
        ]
        graph = StateGraph(
            operators,
            is_goal=lambda state: problem.is_goal(state | constant_atoms),
            is_allowed=lambda state: problem.is_allowed(state | constant_atoms),
            initial_states=trajectory + open_loop_states,
        )

        result = _mark_unassessed(plan, _TIMEOUT_CAUSE)
        with contextlib.suppress(TimeoutError):
            for max_size in self._config.policy_edge_counts:
                start_time = time.monotonic()
                while graph.expand_layer(max_size, self._budget):
                    pass
                if self._is_plan_safe(graph, trajectory, plan.actions):
                    return replace(plan, dead_ends=DeadEndStatus.NONE)
                actions_by_state, probability = compute_policy(graph, trajectory[0], deadline)
                policy = Policy(probability, actions_by_state, self._predicates, constant_atoms)
                if not graph.frontier or probability > 1 - _PROBABILITY_EPSILON:
                    return replace(plan, dead_ends=DeadEndStatus.ASSESSED, policy=policy)
                result = _mark_partly_assessed(plan, policy, len(graph.edges))
                now = time.monotonic()
                if deadline - now < self._config.min_remaining_time_ratio * (now - start_time):
                    break
        return result

    def _project_atoms(self, atoms: Iterable[Atom]) -> State:
        return frozenset(atom for atom in atoms if atom[0] in self._predicates)

    def _project_operators(
        self, operators: Iterable[GroundOperator], constant_atoms: State = frozenset()
    ) -> list[GroundOperator]:
        """Return the operators over projected states that omit the always-true `constant_atoms`."""
        projected_operators = []
        for operator in iterate_until(self._problem.deadline, operators):
            if operator.forbids.isdisjoint(constant_atoms):
                effects = [
                    self._project_effect(effect, constant_atoms) for effect in operator.effects
                ]
                requires = operator.requires - constant_atoms
                projected_operators.append(operator._replace(requires=requires, effects=effects))
        return projected_operators

    def _project_effect(self, effect: GroundEffect, constant_atoms: State) -> GroundEffect:
        """Return `effect` without adds of irrelevant predicates or of `constant_atoms`.

        Grounding has already removed `constant_atoms` from the effect conditions.
        """
        conditional_effects: list[ConditionalEffect] = []
        for conditional_effect in effect.conditional_effects:
            add = self._project_atoms(conditional_effect.add) - constant_atoms
            if add or conditional_effect.delete:
                conditional_effects.append(replace(conditional_effect, add=add))
        add = self._project_atoms(effect.add) - constant_atoms
        return effect._replace(add=add, conditional_effects=tuple(conditional_effects))

    def _list_open_loop_states(self, plan: Plan) -> list[State]:
        """Return the states that `plan` may visit, the most probable first.

        A policy over a graph that contains these is at least as good as the plan.
        """
        beam_width = self._config.beam_widths[-1]
        probabilities: dict[State, float] = {}
        for distribution in compute_distributions(self._problem, plan.actions, beam_width):
            probabilities |= distribution
        return sorted(probabilities, key=probabilities.__getitem__, reverse=True)

    def _is_plan_safe(
        self, graph: StateGraph, trajectory: Sequence[State], actions: Sequence[Action]
    ) -> bool:
        """Return whether the goal is almost surely reachable after any outcome of each step."""
        tolerance = self._config.dead_end_tolerance
        safe_states = find_almost_sure_states(graph, tolerance, self._problem.deadline)
        return all(
            any(
                edge.action == action and edge.compute_exit_probability(safe_states) < tolerance
                for edge in graph.edges.get(state, ())
            )
            for state, action in zip(trajectory, actions, strict=False)
        )


def _mark_partly_assessed(plan: Plan, policy: Policy, state_count: int) -> Plan:
    """Attach `policy` only if its lower bound reaches the plan's probability."""
    is_as_reliable = policy.probability > plan.probability - _PROBABILITY_EPSILON
    return replace(
        plan,
        dead_ends=DeadEndStatus.PARTLY_ASSESSED,
        policy=policy if is_as_reliable else None,
        reason=f"dead ends were assessed over the {state_count:,} states nearest to the plan",
    )
