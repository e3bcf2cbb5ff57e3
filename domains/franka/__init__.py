"""A real Franka arm as a robot. docs/robots.md explains the cell file."""

from domains.franka.cell import FrankaCell, open_cell

__all__ = ["FrankaCell", "open_cell"]
