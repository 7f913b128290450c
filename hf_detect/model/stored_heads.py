"""Heads as config.json holds them: one flat dict each."""

from dataclasses import asdict, fields
from typing import Any

from .heads import ClassOf, Fitted, Head
from .multi_label import MultiLabelHead
from .single_label import BinaryHead, SingleLabelHead
from .span_head import SpanHead

KINDS: dict[str, Any] = {"single": SingleLabelHead, "binary": BinaryHead, "multi": MultiLabelHead, "spans": SpanHead}
# The two keys under which each link to an earlier head's class is stored.
LINKS = {"parent": ("parent", "parent_class"), "detects": ("auxiliary_to", "detects")}


def head_to_dict(head: Head) -> dict[str, Any]:
    stored = asdict(head)
    stored |= stored.pop("fitted")
    for field, keys in LINKS.items():
        if link := stored.pop(field):
            stored |= zip(keys, link.values(), strict=True)
    stored["kind"] = next(kind for kind, head_type in KINDS.items() if type(head) is head_type)
    return {key: value for key, value in stored.items() if value is not None}


def head_from_dict(stored: dict[str, Any]) -> Head:
    head_type = KINDS[stored.get("kind", "single")]

    def values_for(record: Any) -> dict[str, Any]:
        return {field.name: stored[field.name] for field in fields(record) if field.name in stored}

    links = {field: ClassOf(stored[head], stored[name]) for field, (head, name) in LINKS.items() if head in stored}
    return head_type(**values_for(head_type) | links, fitted=Fitted(**values_for(Fitted)))
