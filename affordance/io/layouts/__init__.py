"""Logs in other layouts, read through a description."""
