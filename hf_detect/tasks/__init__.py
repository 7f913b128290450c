"""The tasks. Each says which heads it has, how its files look and how it is scored. Importing them needs no torch."""

from .base import Task
from .custom import Custom
from .exist import Exist
from .pan import Pan

TASKS: dict[str, Task] = {task.name: task for task in (Pan(), Exist(), Custom())}
