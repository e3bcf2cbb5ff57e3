"""Operator learning: from symbolic transitions, via one decision tree per skill, to operators."""
