"""The PyBullet environments."""
