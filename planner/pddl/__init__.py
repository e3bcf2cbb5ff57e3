"""Reading and writing PDDL and plan files."""
