"""Any PDDLGym environment as a robot, whose scenes hold facts and no features."""

import difflib
import shutil
from typing import Any

import numpy as np

from affordance.data.scene import FACTS, Scene
from domains.robot.protocol import check_action
from planner.core.errors import DeepsymError, import_optional

_DEFAULT_TYPE = "default"
"""PDDLGym's type for the objects of an untyped domain."""


def open_gym(env_id: str) -> "GymRobot":
    """Open an environment by its full id, such as `PDDLEnvBlocks-v0`, or as just `blocks`."""
    pddlgym = import_optional("pddlgym", "pddlgym")
    full_ids = {
        _shorten_id(full_id): full_id
        for full_id in pddlgym.gym.envs.registry
        if full_id.startswith("PDDLEnv")
    }
    short_id = _shorten_id(env_id)
    if short_id not in full_ids:
        matches = difflib.get_close_matches(short_id, full_ids) or full_ids
        suggestions = ", ".join(full_ids[match] for match in matches)
        raise DeepsymError(f"unknown PDDLGym environment {env_id!r}. Try: {suggestions}")
    return GymRobot(pddlgym.make(full_ids[short_id]).unwrapped)


class GymRobot:
    """Each of the environment's actions is a skill, and each object's types are facts about it."""

    simulated = True

    def __init__(self, env: Any) -> None:
        self._pddlgym_core = import_optional("pddlgym.core", "pddlgym")
        self._env = env
        self._domain = env.domain
        self._has_derived_predicates = any(
            predicate.is_derived for predicate in env.domain.predicates.values()
        )
        if self._has_derived_predicates or not env._domain_is_strips:
            _require_prolog()
        self._actions = {predicate.name: predicate for predicate in sorted(env.action_predicates)}
        self.skills = {name: predicate.arity for name, predicate in self._actions.items()}
        self.reset(0)

    def reset(self, seed: int) -> None:
        """Start the problem `seed % problem_count`, and seed its stochastic effects."""
        problem = self._env.problems[seed % self.problem_count]
        state = self._pddlgym_core.State(
            frozenset(problem.initial_state), frozenset(problem.objects), problem.goal
        )
        self._set_state(state)
        self._entities = {entity.name: entity for entity in sorted(self._state.objects)}
        self._rng = np.random.default_rng(seed)

    @property
    def problem_count(self) -> int:
        return len(self._env.problems)

    @property
    def goal(self) -> str:
        """The current problem's goal, as a PDDL formula."""
        return self._format_formula(self._state.goal)

    def reached(self) -> bool:
        """Return the result of the environment's own goal test."""
        if not self._pddlgym_core._check_struct_for_strips(self._state.goal):
            _require_prolog()
        return bool(self._pddlgym_core.check_goal(self._state, self._state.goal))

    def observe(self) -> Scene:
        facts = {_convert_to_atom(literal) for literal in self._state.literals}
        for name, entity in self._entities.items():
            facts.update((predicate, name) for predicate in self._get_type_predicates(entity))
        objects: dict[str, Any] = {name: {} for name in self._entities}
        return objects | {FACTS: sorted(fact for fact in facts if fact[0] != "=")}

    def allows(self, skill: str, *objects: str) -> bool:
        """Return whether each object has the type of its parameter."""
        check_action(self.skills, skill, objects, self._entities)
        parameter_types = self._actions[skill].var_types
        return all(
            parameter_type in self._get_types(self._entities[name])
            for name, parameter_type in zip(objects, parameter_types, strict=True)
        )

    def execute(self, skill: str, *objects: str) -> None:
        """Apply an action. If its precondition fails, the state does not change."""
        if not self.allows(skill, *objects):
            return
        action = self._actions[skill](*(self._entities[name] for name in objects))
        # PDDLGym samples from NumPy's global generator, which belongs to the caller.
        global_rng_state = np.random.get_state()
        np.random.seed(self._rng.integers(2**32))
        try:
            next_state = self._pddlgym_core.get_successor_state(
                self._state, action, self._domain, require_unique_assignment=False
            )
        finally:
            np.random.set_state(global_rng_state)
        self._set_state(next_state)

    def _set_state(self, state: Any) -> None:
        # The environment's `reset` and `step` enumerate all false atoms, which can take minutes.
        if self._has_derived_predicates:
            state = self._env._handle_derived_literals(state)
        self._state = state

    def _get_types(self, entity: Any) -> set[str]:
        """Return the type of `entity` and its supertypes."""
        return self._domain.type_to_parent_types.get(entity.var_type, {entity.var_type})

    def _get_type_predicates(self, entity: Any) -> list[str]:
        """Return the names of its types, with a suffix where a predicate has the same name."""
        type_names = sorted(map(str, self._get_types(entity) - {_DEFAULT_TYPE}))
        return [f"{name}-type" if name in self._domain.predicates else name for name in type_names]

    def _format_formula(self, node: Any) -> str:
        """Return a PDDLGym formula as PDDL text that uses only `and`, `not` and `exists`."""
        node_type = type(node).__name__
        if node_type == "Literal":
            atom = f"({' '.join(_convert_to_atom(node))})"
            return f"(not {atom})" if node.is_negative else atom
        if node_type == "LiteralConjunction":
            return f"(and {' '.join(map(self._format_formula, node.literals))})"
        if node_type == "LiteralDisjunction":
            negations = [f"(not {self._format_formula(operand)})" for operand in node.literals]
            return f"(not (and {' '.join(negations)}))"
        is_existential = node_type == "Exists"
        variables = " ".join(variable.name for variable in node.variables)
        type_atoms = " ".join(
            f"({predicate} {variable.name})"
            for variable in node.variables
            for predicate in self._get_type_predicates(variable)
        )
        body = self._format_formula(node.body)
        if not is_existential:
            body = f"(not {body})"
        formula = f"(exists ({variables}) (and {type_atoms} {body}))"
        return formula if is_existential != node.is_negative else f"(not {formula})"


def _shorten_id(env_id: str) -> str:
    return env_id.lower().removeprefix("pddlenv").removesuffix("-v0")


def _convert_to_atom(literal: Any) -> tuple[str, ...]:
    return (literal.predicate.name, *(term.name for term in literal.variables))


def _require_prolog() -> None:
    if not shutil.which("swipl"):
        raise DeepsymError(
            "PDDLGym needs SWI-Prolog for this environment's quantifiers: put swipl on the PATH"
        )
