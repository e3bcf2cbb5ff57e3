"""Statistics of the actions that a run has tried."""
