"""The `ClassLabel`s of a data set, whose cells are numbers that stand for names. Features are in their JSON form."""

from typing import Any

from .rows import NamedNumber


def _inner(feature: Any) -> Any:
    """What a list's items are."""
    while isinstance(feature, list) or (
        isinstance(feature, dict) and isinstance(feature.get("_type"), str) and "feature" in feature
    ):
        feature = feature[0] if isinstance(feature, list) else feature["feature"]
    return feature if isinstance(feature, dict) else {}


def declared_classes(features: dict[str, Any], prefix: str = "") -> dict[str, list[str]]:
    """By column, or by dotted name for a nested field."""
    found = {}
    for name, feature in features.items():
        if (inner := _inner(feature)).get("_type") == "ClassLabel":
            found[prefix + name] = inner["names"]
        elif "_type" not in inner:
            found |= declared_classes(inner, f"{prefix}{name}.")
    return found


def with_class_names(value: Any, feature: Any) -> Any:
    """A negative number is no label."""
    feature = _inner(feature)
    if isinstance(value, list):
        return [with_class_names(item, feature) for item in value]
    if isinstance(value, dict):
        return {key: with_class_names(item, feature.get(key)) for key, item in value.items()}
    if feature.get("_type") != "ClassLabel" or type(value) is not int or value >= len(feature["names"]):
        return value
    return NamedNumber(feature["names"][value], value) if value >= 0 else None
