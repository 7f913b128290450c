"""Heads as config.json holds them: one flat dict each."""

from dataclasses import asdict, fields
from typing import Any

from .heads import ClassOf, Fitted, Head
from .multi_label import MultiLabelHead
from .single_label import BinaryHead, SingleLabelHead
from .span_head import SpanHead

KINDS: dict[str, type[Head]] = {
    "single": SingleLabelHead,
    "binary": BinaryHead,
    "multi": MultiLabelHead,
    "spans": SpanHead,
}
# For each field that is a `ClassOf`, the keys under which its head and its class are stored.
LINKS = {"parent": ("parent", "parent_class"), "detects": ("auxiliary_to", "detects")}


def head_to_dict(head: Head) -> dict[str, Any]:
    """Return a head as one flat dict, without the fields that are `None`."""
    stored = asdict(head)
    stored.update(stored.pop("fitted"))
    for field, (head_key, class_key) in LINKS.items():
        link = stored.pop(field)
        if link:
            stored[head_key] = link["head"]
            stored[class_key] = link["name"]
    stored["kind"] = next(kind for kind, head_type in KINDS.items() if type(head) is head_type)
    return {key: value for key, value in stored.items() if value is not None}


def head_from_dict(stored: dict[str, Any]) -> Head:
    """Return the head that `head_to_dict` stored. Keys that are no field of it are ignored."""
    head_type = KINDS[stored.get("kind", "single")]
    values = {field.name: stored[field.name] for field in fields(head_type) if field.name in stored}
    for name, (head_key, class_key) in LINKS.items():
        if head_key in stored:
            values[name] = ClassOf(stored[head_key], stored[class_key])
    fitted = {field.name: stored[field.name] for field in fields(Fitted) if field.name in stored}
    return head_type(**values, fitted=Fitted(**fitted))
