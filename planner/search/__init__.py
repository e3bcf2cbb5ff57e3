"""From a problem to a validated plan with its probability and dead ends."""
