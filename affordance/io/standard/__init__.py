"""The standard log table: reading, writing and journaling."""
