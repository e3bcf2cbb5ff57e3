"""Robots and their environments."""
