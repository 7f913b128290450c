"""Finding the CSS declarations that apply to each element of a page. Needs the `documents` extra."""

import re
import time
from collections.abc import Iterable, Iterator

import cssselect2
import tinycss2
from lxml.etree import _Element as Element
from tinycss2.ast import Node
from tinycss2.color3 import parse_color

from .limits import check_limit

# Some selectors take exponential time on a deep page.
MAX_MATCHING_SECONDS = 30
MAX_VALUE_LENGTH = 1000
# A property's name, its value, and whether it is `!important`.
Declaration = tuple[str, str, bool]
RELEVANT = re.compile(
    r"--.*|display|(content-)?visibility|opacity|color|-webkit-text-fill-color|background(-color|-image)?|font(-size)?"
    r"|position|left|right|top|margin(-left|-top)?|padding(-left)?|text-(indent|align)|(max-)?(width|height)|overflow"
    r"|clip(-path)?|transform|white-space|vertical-align"
)
VARIABLE = re.compile(r"var\(\s*(--[\w-]+)\s*(?:,([^()]*))?\)")
FONT_SIZE = re.compile(r"(?:^|\s)(0|[\d.]+(?:[a-z]+|%))(?=[\s/]|$)")


def _longhands(name: str, value: str) -> dict[str, str]:
    """Return the properties that a declaration sets, as far as they decide what is seen."""
    if name in ("margin", "padding"):
        sides = value.split()
        return {f"{name}-top": sides[0], f"{name}-left": sides[3 if len(sides) > 3 else min(len(sides) - 1, 1)]}
    if name == "font":
        size = FONT_SIZE.search(value)
        return {"font-size": size[1]} if size else {}
    if name == "background":
        colors = [part.serialize() for part in tinycss2.parse_component_value_list(value) if parse_color(part)]
        fallback = value if value.startswith("var(") else "transparent"
        image = value if "url(" in value or "gradient(" in value else "none"
        return {"background-color": colors[-1] if colors else fallback, "background-image": image}
    return {name: value}


def _declarations(source: str | Iterable[Node]) -> list[Declaration]:
    found = []
    for node in tinycss2.parse_blocks_contents(source):
        if node.type == "declaration" and RELEVANT.fullmatch(node.lower_name):
            parts = (part for part in node.value if part.type != "comment")
            value = tinycss2.serialize(parts).strip().lower()[:MAX_VALUE_LENGTH]
            if value:
                found += [(*longhand, node.important) for longhand in _longhands(node.lower_name, value).items()]
    return found


def _applies_on_screen(media: str) -> bool:
    """Return whether a media query holds on a wide screen with the default settings."""
    queries = media.lower().split(",")
    return any(not re.search(r"print|speech|max-|prefers-|forced-|portrait|not ", query) for query in queries)


def _style_rules(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        if node.type == "qualified-rule":
            yield node
        is_group = node.type == "at-rule" and node.lower_at_keyword in ("media", "layer", "supports")
        if is_group and node.content and _applies_on_screen(tinycss2.serialize(node.prelude)):
            yield from _style_rules(tinycss2.parse_rule_list(node.content))


def with_variables(value: str, variables: dict[str, str]) -> str:
    """Return a value with its custom properties filled in."""
    return VARIABLE.sub(lambda use: variables.get(use[1], use[2] or ""), value).strip()[:MAX_VALUE_LENGTH]


class StyleSheets:
    """The rules in a page's `<style>` elements. Linked sheets are not fetched."""

    def __init__(self, root: Element) -> None:
        self._matcher = cssselect2.Matcher()
        for sheet in root.iter("style"):
            if _applies_on_screen(sheet.get("media", "")):
                for rule in _style_rules(tinycss2.parse_stylesheet(sheet.text or "")):
                    self._add(rule)

    def _add(self, rule: Node) -> None:
        declarations = _declarations(rule.content)
        try:
            selectors = cssselect2.compile_selector_list(rule.prelude) if declarations else []
        except cssselect2.SelectorError:
            return  # a browser skips such a rule too
        for selector in selectors:
            if selector.pseudo_element is None:
                self._matcher.add_selector(selector, declarations)

    def declared(self, element: cssselect2.ElementWrapper) -> dict[str, str]:
        """Return the value that wins the cascade for each property that is declared on the element."""
        declarations = [declaration for *_, matched in self._matcher.match(element) for declaration in matched]
        inline = element.etree_element.get("style")
        if inline:
            declarations += _declarations(inline)
        declarations.sort(key=lambda declaration: declaration[2])
        return {name: value for name, value, _is_important in declarations}


def wrapped(root: Element) -> cssselect2.ElementWrapper:
    """Return the root for matching selectors. Walking it raises an `UnreadableError` once that has taken too long."""
    start = time.thread_time()

    def check_time() -> None:
        check_limit(time.thread_time() - start, MAX_MATCHING_SECONDS, "seconds' worth of markup and styles")

    class TimedElement(cssselect2.ElementWrapper):
        def _chain(self, link: str) -> Iterator[cssselect2.ElementWrapper]:
            check_time()
            element = getattr(self, link)
            while element is not None:
                yield element
                element = getattr(element, link)

        @property
        def ancestors(self) -> Iterator[cssselect2.ElementWrapper]:
            return self._chain("parent")

        @property
        def previous_siblings(self) -> Iterator[cssselect2.ElementWrapper]:
            return self._chain("previous")

        def iter_children(self) -> Iterator[cssselect2.ElementWrapper]:
            check_time()
            return iter(super().iter_children())

    return TimedElement.from_html_root(root)
