"""The symbolic layer: operators and their learning, PDDL, goals and planning engines."""
