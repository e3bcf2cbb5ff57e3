"""Goals as users give them: their atoms for the planner, and their raw values for verification."""

from affordance.abstraction.goals.compiler import CompiledGoal, GoalLike, Tolerances, compile_goal

__all__ = ["CompiledGoal", "GoalLike", "Tolerances", "compile_goal"]
