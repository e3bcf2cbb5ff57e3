"""Adapters for outside planners, each in its own process."""
