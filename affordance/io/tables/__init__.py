"""Parsing tables in each file format."""
