"""Recognising a transformers sequence classifier by its `config.json`, and the head that it has. It needs no torch."""

import re
from pathlib import Path
from typing import Any

from ..data.labels.negative_class import guess_negative_class
from ..errors import InputError
from ..model.heads import Head
from ..model.multi_label import MultiLabelHead
from ..model.settings import AUTHORSHIP_NAME
from ..model.single_label import SingleLabelHead

HEAD = "label"
# Classes such as `Real` and `Fake` may as well be about news, so the model's name must say that it is about authors.
MACHINE_TEXT_DETECTOR = re.compile(
    r"(?i)(?:openai|gpt[\d-]*|llm|machine|generated|(?<![a-z])ai)(?:[-_]?(?:generated|text|content|output))*[-_]?detect"
    r"|detect(?:or|ion)?[-_](?:ai|gpt|llm|machine|generated)(?:[-_]?(?:generated|text|content))*$"
)


def is_classifier(config: dict[str, Any]) -> bool:
    """Return whether a `config.json` is that of a transformers sequence classifier."""
    has_head = any(str(name).endswith("ForSequenceClassification") for name in config.get("architectures") or ())
    return has_head or "AutoModelForSequenceClassification" in (config.get("auto_map") or {})


def head_of(name: str, config: dict[str, Any]) -> Head:
    """Return the head that gives a classifier's scores as its pipeline does: sigmoids for tags or for one logit."""
    if config.get("problem_type") == "regression":
        raise InputError(f"{name} is a regression model, whose outputs are no probabilities. Give a classifier.")
    default = {index: f"LABEL_{index}" for index in range(config.get("num_labels", 2))}
    by_index = {int(index): str(label) for index, label in (config.get("id2label") or default).items()}
    classes = [label for _, label in sorted(by_index.items())]
    if len(set(classes)) < len(classes):
        raise InputError(f"{name} has two classes of the same name. Mend id2label in its config.json.")
    if config.get("problem_type") == "multi_label_classification" or len(classes) == 1:
        return MultiLabelHead(HEAD, classes)
    # Nothing says that another person's 0 is the harmless class, so the column has no name that would suggest it.
    return SingleLabelHead(HEAD, classes, negative_label=guess_negative_class("", classes))


def detects_machine_text(name: str, head: Head) -> bool:
    """Return whether a classifier tells who wrote a text, by its classes' names or else by its own."""
    by_classes = all(AUTHORSHIP_NAME.fullmatch(label) for label in head.classes)
    return by_classes or bool(MACHINE_TEXT_DETECTOR.search(Path(name).name))
