"""Policies that choose which actions to try."""
