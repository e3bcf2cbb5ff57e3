"""Atoms, operators, goals and plans, and their semantics."""
