"""Grounding and determinization of lifted problems."""
