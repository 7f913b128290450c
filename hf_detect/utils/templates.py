"""Filling the package's Jinja templates. Those named *.html.jinja escape all that they are given."""

import re
from collections.abc import Iterator
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape


def _percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}%"


def markdown_text(value: object) -> str:
    """Return a value as one line of text, with Markdown's special characters escaped."""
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


def stream(template: str, **values: object) -> Iterator[str]:
    """Render a template piece by piece. `template` is its path within the package."""
    return _environment().get_template(template).generate(**values)


def render(template: str, **values: object) -> str:
    """Render a template to a string. `template` is its path within the package."""
    return _environment().get_template(template).render(**values)
