"""What training would make of a file, without training."""

import json

import numpy as np

from hf_detect.data.io.reader import read_examples
from hf_detect.settings.training import TrainingSettings
from hf_detect.tasks.custom.task import Custom
from tests.support.commands import run


def inspected(path, **flags):
    return json.loads(run("inspect", path, "--json", **flags).out)


def targets(data, label_columns=(), heads=None, text_column="text"):
    """For each head, and each of its rows, the classes that have a share of the votes. `None` is no label."""
    task, texts = Custom(), read_examples(data, [text_column])
    plan = task.plan(TrainingSettings(heads=heads, label_columns=label_columns, text_column=text_column), texts)
    golds = task.gold(plan.heads, plan.label_layout, task.one_row_for_each_text(plan.label_layout, texts))
    return {
        head.name: [
            None
            if np.isnan(row[0])
            else {name: round(share, 5) for name, share in zip(head.labels, row, strict=True) if share}
            for row in golds[head.name].soft.tolist()
        ]
        for head in plan.heads
    }
