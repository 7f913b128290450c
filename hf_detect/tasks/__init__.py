"""The tasks. Each says which heads it has, how its files look and how it is scored. Importing them needs no torch."""

from .custom.task import Custom
from .exist.task import Exist
from .machine.task import Machine
from .pan.task import Pan

__all__ = ["Custom", "Exist", "Machine", "Pan"]
