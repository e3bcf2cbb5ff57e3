"""Comparison of goals, scenes and models with raw feature values, which does not rely on the
learned predicates.
"""
