"""From sensor data to meaning: scenes, logs, effects, symbols and the world model."""
