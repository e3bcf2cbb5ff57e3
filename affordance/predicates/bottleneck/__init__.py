"""Affordance predicates, from the binary-bottleneck effect predictor."""
