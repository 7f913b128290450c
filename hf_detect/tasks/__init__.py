"""The tasks, and the preparation of rows for any of them. Neither needs torch.

`__all__` holds the names that a user needs to define a task.
"""

from ..data.labels.gold import gold_from_votes
from ..model.heads import HeadLoss
from ..model.multi_label import MultiLabelHead
from ..model.single_label import SingleLabelHead
from ..settings.fields import setting
from .base import Plan, Task

# Importing a task registers it under its name.
from .custom import task as _custom  # noqa: F401
from .exist import task as _exist  # noqa: F401
from .machine import task as _machine  # noqa: F401
from .pan import task as _pan  # noqa: F401

__all__ = ["HeadLoss", "MultiLabelHead", "Plan", "SingleLabelHead", "Task", "gold_from_votes", "setting"]
