# The public API. Type checkers read this file, and so does __init__.py, which imports each name
# on first use.

from affordance.data.log import Episode as Episode
from affordance.data.log import Log as Log
from affordance.io import Journal as Journal
from affordance.io import read_log as read_log
from affordance.io import read_scene as read_scene
from affordance.io import write_log as write_log
from deepsym.api.collection.collect import CollectionError as CollectionError
from deepsym.api.collection.collect import collect as collect
from deepsym.api.evaluation import evaluate as evaluate
from deepsym.api.inspect import inspect as inspect
from deepsym.api.learn import learn as learn
from deepsym.execution import read_steps as read_steps
from deepsym.execution import run as run
from deepsym.model import Model as Model
from deepsym.model import load as load
from domains.faults import Fault as Fault
from domains.robot.conformance import check_robot as check_robot
from domains.robot.protocol import Robot as Robot
from domains.robot.registry import open_robot as open_robot
from domains.simulation.recording import filming as filming
from planner.core.errors import DeepsymError as DeepsymError

__version__: str
