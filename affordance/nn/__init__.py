"""Shared parts of the neural networks."""
