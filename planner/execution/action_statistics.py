"""Outcome counts of a run's ground actions, and the domain that they revise.

A ground action that fails significantly often, or that the robot declines, loses probability.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from scipy.special import bdtr

from planner.core.atoms import Action, Outcome, State, format_atom
from planner.core.operators import Domain, Operator, Predicate

REVISION_P_VALUE = 1e-2
"""Below this p-value of an outcome's count, its probability is estimated from the run's counts."""
REMOVAL_P_VALUE = 1e-4
"""Below this p-value, the outcome is removed from planning."""
MAX_TESTED_PROBABILITY = 0.95
"""The test caps learned probabilities at this value, so that one failure is never significant."""
MAX_REFUSAL_COUNT = 3
"""An action that the robot has declined this many times is no longer retried in other states."""

_ActionKey = tuple[Action, str]
"""A ground action, and the name of the operator that matched it."""


class ActionStatistics:
    """The outcomes and refusals that one run has observed for the operators of `domain`."""

    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        self._operators = {operator.name: operator for operator in domain.operators}
        self._outcome_counts: dict[_ActionKey, Counter[Outcome | None]] = defaultdict(Counter)
        self._refusal_states: dict[Action, list[State]] = defaultdict(list)
        self._blocked_actions: set[Action] = set()

    @property
    def blocked_actions(self) -> list[Action]:
        """The actions that are excluded from planning because the robot declined them."""
        return sorted(self._blocked_actions)

    def record_outcome(self, action: Action, operator: Operator, outcome: Outcome | None) -> bool:
        """Count one execution, and return whether that changed the revised probabilities.

        Args:
            outcome: A lifted outcome of `operator`, or None for any other change.
        """
        key = (action, operator.name)
        previous_probabilities = self._estimate_probabilities(key)
        self._outcome_counts[key][outcome] += 1
        return self._estimate_probabilities(key) != previous_probabilities

    def record_refusal(self, action: Action, state: State) -> None:
        """Block `action`, which the robot declined in `state`."""
        self._refusal_states[action].append(state)
        self._blocked_actions.add(action)

    def unblock_action(self, action: Action) -> None:
        self._blocked_actions.discard(action)

    def unblock_retryable_actions(self, state: State) -> bool:
        """Unblock the actions declined only in other states. Return whether there were any."""
        retryable_actions = {
            action
            for action in self._blocked_actions
            if state not in self._refusal_states[action]
            and len(self._refusal_states[action]) < MAX_REFUSAL_COUNT
        }
        self._blocked_actions -= retryable_actions
        return bool(retryable_actions)

    def copy_without_refusals(self) -> "ActionStatistics":
        """Return statistics that share these outcome counts, and block no action."""
        statistics = ActionStatistics(self._domain)
        statistics._outcome_counts = self._outcome_counts
        return statistics

    def build_revised_domain(self) -> tuple[Domain, State]:
        """Return the domain with a separate operator for each revised ground action.

        Returns:
            The domain, and the static marker atoms that select those operators. They must be added
            to the state.
        """
        operators = dict(self._operators)
        predicates = list(self._domain.predicates)
        marker_atoms = set()
        for index, ((action, name), probabilities) in enumerate(self._iterate_revisions()):
            operator = self._operators[name]
            marker = f"@doubted-{index}"
            lifted_marker = {(marker, *operator.parameters[: operator.arity])}
            predicates.append(Predicate(marker, operator.arity, "static"))
            marker_atoms.add((marker, *action[1:]))
            forbids = operators[name].forbids | lifted_marker
            operators[name] = replace(operators[name], forbids=forbids)
            if any(probabilities):
                requires = operator.requires | lifted_marker
                operators[marker] = replace(
                    operator, name=marker, requires=requires, outcomes=probabilities
                )
        domain = Domain(tuple(predicates), tuple(operators.values()), self._domain.skills)
        return domain, frozenset(marker_atoms)

    def describe_revisions(self) -> list[str]:
        """Return a message for each blocked action, then for each action that fails too often."""
        messages = [f"the robot declines {format_atom(action)}" for action in self.blocked_actions]
        revised_actions = {action for (action, _), _ in self._iterate_revisions()}
        attempt_counts: Counter[Action] = Counter()
        for (action, _), counts in self._outcome_counts.items():
            attempt_counts[action] += counts.total()
        for action in sorted(revised_actions - self._blocked_actions):
            messages.append(
                f"{format_atom(action)} failed more often than its odds explain, "
                f"in {attempt_counts[action]} tries"
            )
        return messages

    def _iterate_revisions(self) -> Iterator[tuple[_ActionKey, dict[Outcome, float]]]:
        """Yield each key whose probabilities differ from the learned ones, with the new values."""
        blocked_keys = {
            (action, operator.name)
            for action in self._blocked_actions
            for operator in self._operators.values()
            if not operator.is_no_op and operator.skill == action[0]
        }
        for key in sorted(blocked_keys.union(self._outcome_counts)):
            _, operator_name = key
            probabilities = self._estimate_probabilities(key)
            if probabilities != self._operators[operator_name].outcomes:
                yield key, probabilities

    def _estimate_probabilities(self, key: _ActionKey) -> dict[Outcome, float]:
        """Apply a one-sided binomial test to each nonempty outcome.

        The probability that an outcome loses becomes noise, which planning treats as failure.
        """
        action, operator_name = key
        if action in self._blocked_actions:
            return {}
        counts = self._outcome_counts[key]
        attempt_count = counts.total()
        probabilities = {}
        for outcome, learned_probability in self._operators[operator_name].outcomes.items():
            tested_probability = min(learned_probability, MAX_TESTED_PROBABILITY)
            p_value = bdtr(counts[outcome], attempt_count, tested_probability) if outcome else 1.0
            if p_value >= REVISION_P_VALUE:
                probabilities[outcome] = learned_probability
            elif p_value >= REMOVAL_P_VALUE:
                smoothed_count = counts[outcome] + learned_probability
                probabilities[outcome] = smoothed_count / (attempt_count + 1)
        return probabilities
