"""Reading and writing logs. Every layout becomes the same `affordance.data.log.Log`."""

from affordance.io.read import read_log
from affordance.io.standard.journal import Journal
from affordance.io.standard.scenes import read_scene
from affordance.io.standard.writing import write_log

__all__ = ["Journal", "read_log", "read_scene", "write_log"]
