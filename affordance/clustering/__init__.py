"""Mixture models and regressions for predicate discovery."""
