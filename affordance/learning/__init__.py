"""The stages of the learning pipeline."""
