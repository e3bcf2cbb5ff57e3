"""From a log to numeric trajectories."""
