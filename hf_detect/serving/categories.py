"""The names under which OpenAI's and Perspective's clients ask for a model's classes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import InputError, quoted_list
from ..inference.formats.wording import UNCERTAIN
from ..model.answers import Prediction
from ..model.heads import Head, labelled_heads


@dataclass(frozen=True)
class Category:
    """One or several classes of a head, which a client knows under one name."""

    head: Head
    classes: tuple[str, ...]

    def score(self, prediction: Prediction) -> float:
        """Return the sum of the classes' probabilities, or the highest if they are tags. An empty text gets 0."""
        scores = prediction["heads"][self.head.name]["scores"]
        values = [scores.get(name, 0.0) for name in self.classes]
        return max(values) if self.head.is_multi_label else min(sum(values), 1.0)

    def is_predicted(self, prediction: Prediction) -> bool:
        """Return whether the head answers with one of the classes."""
        label = prediction["heads"][self.head.name]["label"]
        names = [label] if isinstance(label, str) else label or []
        return any(name in self.classes for name in names)


def attribute_name(name: str) -> str:
    """Return a name as Perspective would spell it: `SELF_HARM` for `self-harm`."""
    return re.sub(r"\W", "_", name).upper()


def _class_categories(heads: Sequence[Head]) -> dict[str, Category]:
    """Return a category for each class. Those of other heads than the main one are named `head/class`."""
    categories = {}
    for head in labelled_heads(heads):
        for name in head.classes:
            # `uncertain` is taken: it stands for no verdict.
            is_plain = head is heads[0] and name.lower() != UNCERTAIN
            categories[name if is_plain else f"{head.name}/{name}"] = Category(head, (name,))
    return categories


def _mapped_categories(category_map: Sequence[str], classes: dict[str, Category]) -> dict[str, Category]:
    """Return the categories that `--category_map` names. A name that is repeated stands for all of its classes."""
    categories: dict[str, Category] = {}
    for pair in category_map:
        name, _, class_name = pair.partition("=")
        if not name or class_name not in classes:
            raise InputError(
                f"--category_map {pair}: write the client's name, then =, then a class of the model. "
                f"Its classes are {quoted_list(classes, 50)}."
            )
        if name.lower() == UNCERTAIN:
            raise InputError(f"--category_map {pair}: {name!r} stands for a text with no verdict. Choose another name.")
        category = classes[class_name]
        if category.head.negative_label in category.classes:
            raise InputError(f"--category_map {pair}: {class_name!r} is the negative class. Name one that is flagged.")
        earlier = categories.get(name, category)
        if earlier.head is not category.head:
            raise InputError(f"--category_map {pair}: the classes of {name!r} must all belong to one head.")
        categories[name] = Category(category.head, tuple(dict.fromkeys(earlier.classes + category.classes)))
    return categories


class Categories:
    """A model's classes, under their own names and those of `--category_map`.

    Attributes:
        named: All that a client can ask for by name.
        listed: What a client gets without asking: the main head's classes but the negative one, and the mapped names.
    """

    def __init__(self, heads: Sequence[Head], category_map: Sequence[str]) -> None:
        main = heads[0]
        classes = _class_categories(heads)
        mapped = _mapped_categories(category_map, classes)
        positive = {
            name: category
            for name, category in classes.items()
            if category.head is main and main.negative_label not in category.classes
        }
        self.named = classes | mapped
        self.listed = positive | mapped
        self._by_attribute = {attribute_name(name): category for name, category in self.named.items()}

    def find(self, name: str) -> Category | None:
        """Return the category that has this name, or else this name in Perspective's spelling."""
        return self.named.get(name) or self._by_attribute.get(attribute_name(name))
