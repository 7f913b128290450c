"""Rendering Markdown as HTML, so that tags which a text only mentions stay text. Needs the `documents` extra."""

import re
from html import escape

from markdown_it import MarkdownIt

UNPAIRED_TAGS = {"br", "hr", "img"}
FORMATTING_TAGS = {
    *("a", "abbr", "b", "big", "cite", "code", "del", "em", "font", "i", "ins", "kbd", "mark", "q", "s", "small"),
    *("span", "strike", "strong", "sub", "sup", "u", "blockquote", "center", "details", "summary", "div", "p", "pre"),
    *("figure", "figcaption", "h1", "h2", "h3", "h4", "h5", "h6", "ol", "ul", "li"),
    *("table", "thead", "tbody", "tr", "th", "td"),
}
# Attributes must have values: "a<b and c>d" is a sentence.
TAG = re.compile(r"""<(?P<closing>/?)(?P<name>\w+)(?:\s+[\w-]+=(?:"[^"<]*"|'[^'<]*'|[^\s"'<>]+))*\s*/?>""")
COMMENT_OR_STYLE = re.compile(r"<!--(?:(?!-->).)*-->|<style>[^<]*</style>", re.DOTALL | re.IGNORECASE)


def _tags_in_use(source: str) -> set[str]:
    """Return the formatting tags that are both opened and closed, and those that need no closing."""
    opened = set()
    closed = set()
    for tag in TAG.finditer(source):
        if tag["closing"]:
            closed.add(tag["name"].lower())
        else:
            opened.add(tag["name"].lower())
    return (FORMATTING_TAGS & opened & closed) | UNPAIRED_TAGS


def markdown_to_html(source: str) -> str:
    """Render Markdown, keeping only the HTML that formats text. A browser would hide all after a `<script>`."""
    parser = MarkdownIt().enable(["table", "strikethrough"]).disable("html_block")
    blocks = parser.parse(source)
    tags_in_use = _tags_in_use(source)
    for block in blocks:
        if block.type == "inline" and COMMENT_OR_STYLE.fullmatch(block.content):
            block.children = []
        for token in block.children or ():
            if token.type == "html_inline":
                tag = TAG.fullmatch(token.content)
                if tag is None or tag["name"].lower() not in tags_in_use:
                    token.content = escape(token.content)
    return parser.renderer.render(blocks, parser.options, {})
