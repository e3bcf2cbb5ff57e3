"""The learned model: the public API of its symbols, rules and monitor."""

import logging
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from affordance.abstraction import prediction, scenes
from affordance.abstraction.goals import GoalLike, Tolerances, compile_goal
from affordance.abstraction.refusals import classify_failure, refuse_goal
from affordance.abstraction.summary import Summary
from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.log import Log
from affordance.data.scene import Scene, get_object_names
from affordance.monitoring.detector import Monitor, MonitorSession
from affordance.monitoring.encoded_transition import EncodedTransition
from affordance.monitoring.results import MonitorResult
from affordance.monitoring.retrieval import RetrievedTransition, retrieve_transitions
from affordance.monitoring.rollout import RolloutStep, roll_out_plan
from deepsym.export import export_dialects
from deepsym.storage import directory
from deepsym.storage.migrations import complete_symbolic_model
from planner.core.atoms import State
from planner.core.deadlines import compute_remaining_seconds, validate_timeout
from planner.core.errors import DeepsymError
from planner.core.goals import Goal
from planner.core.operators import Domain, Operator
from planner.core.plans import Plan, Problem
from planner.engines import unified_planning_engine
from planner.pddl import gym_adapter, writer
from planner.pddl.goal_parser import parse_goal
from planner.search import solve

ActionLike = str | Sequence[str]
PARTS: dict[str, type] = {"knowledge": SymbolicModel, "monitor": Monitor, "memory": Log}
"""What a model directory holds, by the stem of each part's files."""


class Model:
    """Made by `deepsym.learn` or `deepsym.load`."""

    def __init__(
        self, parts: Mapping[str, object], source: directory.ModelDirectory | None = None
    ) -> None:
        self._parts, self._source = dict(parts), source

    def _get_part(self, name: str) -> Any:
        if name not in self._parts and self._source:
            self._parts[name] = self._source.read(name, PARTS[name])
        return self._parts[name]

    @property
    def symbolic_model(self) -> SymbolicModel:
        return self._get_part("knowledge")

    @property
    def monitor(self) -> Monitor:
        return self._get_part("monitor")

    @property
    def log(self) -> Log:
        """The log that it was learned from."""
        return self._get_part("memory")

    @property
    def rules(self) -> Domain:
        """The predicates, operators and skills."""
        return self.symbolic_model.domain

    @property
    def summary(self) -> Summary:
        return self.symbolic_model.summary

    def _repr_html_(self) -> str:
        from deepsym.report import render_iframe

        return render_iframe(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        directory.save_model(path, {name: self._get_part(name) for name in PARTS})

    def rename(self, names: Mapping[str, str]) -> "Model":
        """A model whose symbols have the new names, in goals and PDDL too."""
        symbolic_model = replace(
            self.symbolic_model,
            symbol_table=self.symbolic_model.symbol_table.rename_predicates(names),
        )
        return Model(self._parts | {"knowledge": symbolic_model}, self._source)

    def symbols(self, scene: Scene) -> State:
        """The atoms that hold, as tuples."""
        return scenes.abstract_checked_scene(self.symbolic_model, scene).states[0]

    def events(self, before: Scene, action: ActionLike, after: Scene) -> State:
        """The event atoms that the action brought about."""
        action = scenes.parse_action(
            self.symbolic_model, action, scenes.list_named_objects([before, after])
        )
        return scenes.detect_events(self.symbolic_model, before, action, after)

    def unfamiliar(self, scene: Scene) -> dict[str, str]:
        """The objects that are unlike any in the log, and why. Their symbols are guesses."""
        return self._find_novelty_reasons(
            scene, scenes.abstract_scenes(self.symbolic_model, [scene])
        )

    def predict(self, scene: Scene, action: ActionLike) -> list[prediction.Prediction]:
        abstracted = self._abstract_scene(scene)
        return prediction.predict_outcomes(
            self.symbolic_model,
            scene,
            abstracted,
            scenes.parse_action(self.symbolic_model, action, abstracted.objects),
        )

    def plan(
        self,
        scene: Scene,
        goal: GoalLike,
        avoid: str | None = None,
        engine: str = solve.DEFAULT_ENGINE,
        deadline: float | None = None,
        tolerance: Tolerances | None = None,
    ) -> Plan:
        """Plan from `scene` to `goal`, which is a formula, a scene or a list of example scenes.

        Args:
            avoid: A formula that no planned state may satisfy.
            deadline: The time limit for the whole call, in seconds.
            tolerance: Makes these features of a goal scene binding in the world's frame, to
                absolute tolerances.
        """
        start_time = time.monotonic()
        validate_timeout(deadline)
        abstracted = self._abstract_scene(scene)
        objects, state = abstracted.objects, abstracted.states[0]
        compiled = compile_goal(self.symbolic_model, goal, scene, objects, tolerance)
        avoid_formula = (
            None
            if avoid is None
            else compile_goal(self.symbolic_model, avoid, scene, objects).formula
        )
        plan = refuse_goal(self.symbolic_model, compiled)
        if plan is None:
            remaining = compute_remaining_seconds(deadline, start_time)
            plan = solve.find_plan(
                self.rules,
                objects,
                state,
                compiled.formula,
                avoid=avoid_formula,
                engine=engine,
                deadline=remaining,
            )
            problem = Problem(self.rules, objects, state, compiled.formula, avoid_formula)
            plan = classify_failure(
                self.symbolic_model,
                problem,
                plan,
                self._find_novelty_reasons(scene, abstracted),
                engine,
                compute_remaining_seconds(deadline, start_time),
            )
        return replace(plan, ignored=compiled.ignored)

    def check(
        self, before: Scene, action: ActionLike, after: Scene, false_alarms: float | None = None
    ) -> MonitorResult:
        """Whether the world model can explain what was seen.

        `false_alarms` defaults to 1% or less.
        """
        return self.monitor.outcome_detector.check_transition(
            self.symbolic_model,
            EncodedTransition.from_scenes(self.symbolic_model, before, action, after),
            false_alarms,
        )

    def watch(
        self, before: Scene, action: ActionLike, false_alarms: float | None = None
    ) -> MonitorSession:
        """As `check`, for an execution with frames: call `see` on each of them, and `end` on the
        scene after.
        """
        return MonitorSession(self.monitor, self.symbolic_model, before, action, false_alarms)

    def imagine(self, scene: Scene, plan: Plan) -> list[RolloutStep]:
        """What the rules and the world model each expect of the plan's steps."""
        return list(roll_out_plan(self.monitor, self.symbolic_model, scene, plan))

    def recall(
        self, about: MonitorResult | Operator | str, count: int = 5
    ) -> list[RetrievedTransition]:
        """The logged episodes that are most like a monitor result's step, or most typical of a
        rule.
        """
        return retrieve_transitions(self.symbolic_model, self.log, about, count)

    def domain(self, dialect: str = "ppddl", goal: GoalLike | None = None) -> str:
        """In the dialect "ppddl", "pddl" or "strips". A goal with `exists` adds an operator."""
        formula = parse_goal(goal, self.rules, None) if isinstance(goal, str) else goal
        if isinstance(formula, Sequence) and formula:
            # Examples that disagree on an object's support give a disjunction.
            formula = compile_goal(
                self.symbolic_model, formula, formula[0], scenes.list_named_objects(formula)
            ).formula
        return writer.write_domain(
            self.rules, dialect, formula if isinstance(formula, Goal) else None
        )

    def problem(self, scene: Scene, goal: GoalLike, dialect: str = "ppddl") -> str:
        return writer.write_problem(*self._build_task(scene, goal), dialect)

    def export(
        self, path: str | os.PathLike[str], scene: Scene | None = None, goal: GoalLike | None = None
    ) -> list[Path]:
        """Write the domain in each dialect that can express the goal, and the problem too where
        there is a scene.
        """
        format_domain = partial(self.domain, goal=goal)
        if scene is None:
            return export_dialects(path, format_domain)
        if goal is None:
            raise DeepsymError("a problem needs a goal as well as a scene")
        return export_dialects(path, format_domain, partial(self.problem, scene, goal))

    def unified_problem(self, scene: Scene, goal: GoalLike) -> Any:
        """The determinized task as a unified-planning problem."""
        return unified_planning_engine.create_unified_problem(*self._build_task(scene, goal))

    def gym(self, scene: Scene, goal: GoalLike) -> Any:
        """The task as a PDDLGym environment."""
        return gym_adapter.create_gym_environment(*self._build_task(scene, goal))

    def _build_task(self, scene: Scene, goal: GoalLike) -> tuple[Domain, list[str], State, Goal]:
        abstracted = self._abstract_scene(scene)
        compiled = compile_goal(self.symbolic_model, goal, scene, abstracted.objects)
        if compiled.unreachable_values:
            raise DeepsymError(
                f"the goal cannot be written in PDDL, because {compiled.refusal_reason}"
            )
        return self.rules, abstracted.objects, abstracted.states[0], compiled.formula

    def _abstract_scene(self, scene: Scene) -> scenes.AbstractedScenes:
        abstracted = scenes.abstract_checked_scene(self.symbolic_model, scene)
        for name, why in self._find_novelty_reasons(scene, abstracted).items():
            logging.getLogger("deepsym").warning(
                "%s is unfamiliar, so its symbols are guesses: %s", name, why
            )
        return abstracted

    def _find_novelty_reasons(
        self, scene: Scene, abstracted: scenes.AbstractedScenes
    ) -> dict[str, str]:
        abstraction = self.symbolic_model.abstraction
        novelty_reasons = self.symbolic_model.novelty_detector.find_novelty_reasons(
            abstraction.input_encoder, abstracted.feature_matrices, abstraction.fluents.schema
        )
        rows = zip(
            get_object_names(scene), abstracted.feature_matrices.rows[0].tolist(), strict=True
        )
        return {name: novelty_reasons[row] for name, row in rows if row in novelty_reasons}


def load(path: str | os.PathLike[str]) -> Model:
    source = directory.ModelDirectory.open(path)
    model = Model({}, source)
    symbolic_model = complete_symbolic_model(model.symbolic_model, lambda: model.log)
    return Model(model._parts | {"knowledge": symbolic_model}, source)
