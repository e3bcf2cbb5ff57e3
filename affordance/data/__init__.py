"""Scenes and logs in memory."""
