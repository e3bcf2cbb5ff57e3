"""Active exploration."""
