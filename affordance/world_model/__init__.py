"""The world model: the distribution of each object's features during a skill and after it."""
