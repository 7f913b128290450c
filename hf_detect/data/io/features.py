"""Giving names to the numbers in a data set's `ClassLabel` columns. Features are taken in their JSON form."""

from collections.abc import Mapping
from typing import Any

from .rows import NamedNumber


def _element_feature(feature: object) -> dict[str, Any]:
    """Return the feature of a list's innermost elements, or the feature itself if it is not a list."""
    while True:
        if isinstance(feature, list):
            feature = feature[0]
        elif not isinstance(feature, dict):
            return {}
        elif isinstance(feature.get("_type"), str) and "feature" in feature:
            feature = feature["feature"]
        else:
            return feature


def declared_classes(features: Mapping[str, object], prefix: str = "") -> dict[str, list[str]]:
    """Return the class names of each `ClassLabel`, by its column, or by its dotted name if it is a nested field."""
    classes = {}
    for name, feature in features.items():
        element = _element_feature(feature)
        if element.get("_type") == "ClassLabel":
            classes[prefix + name] = element["names"]
        elif "_type" not in element:
            classes |= declared_classes(element, f"{prefix}{name}.")
    return classes


def with_class_names(value: object, feature: object) -> Any:
    """Return a record or a cell with each `ClassLabel` number replaced by its name, or by `None` if it is negative."""
    element = _element_feature(feature)
    if isinstance(value, list):
        return [with_class_names(entry, element) for entry in value]
    if isinstance(value, dict):
        return {key: with_class_names(entry, element.get(key)) for key, entry in value.items()}
    if element.get("_type") != "ClassLabel" or type(value) is not int or value >= len(element["names"]):
        return value
    return NamedNumber(element["names"][value], value) if value >= 0 else None
