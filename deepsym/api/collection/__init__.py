"""Collection of logs."""
