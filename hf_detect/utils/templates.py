"""Filling the package's Jinja templates. Those named *.html.jinja escape all that they are given."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape


def _percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}%"


def markdown_text(value: Any) -> str:
    return re.sub(r"([\\`*_\[\]<>|&!#$~])", r"\\\1", " ".join(str(value).split()))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("hf_detect", "."),
        autoescape=select_autoescape(["html.jinja"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(percent=_percent, md=markdown_text)
    return environment


def stream(template: str, **values: Any) -> Iterator[str]:
    return _environment().get_template(template).generate(**values)


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)
