"""Anomaly detection with the world model."""
