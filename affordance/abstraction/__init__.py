"""The symbolic model, and the mapping between scenes and states."""
