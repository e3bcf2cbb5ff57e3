"""One module for each subcommand.

A command's docstring is its help text, and a parameter without an explicit option name gives its
name to the option.
"""
