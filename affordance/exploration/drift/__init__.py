"""Exploration that looks for rules which no longer hold."""
