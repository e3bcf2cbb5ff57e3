"""The sources of predicates."""
