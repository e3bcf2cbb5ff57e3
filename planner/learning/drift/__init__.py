"""Detection of rules that no longer hold, and their revision."""
