"""Reading an OpenDocument text. Needs the `documents` extra."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from zipfile import ZipFile

from lxml.etree import _Element as Element

from .content import Content, Kind, Omissions, Paragraph, ParagraphBuilder, content_of, paragraph_kind, table
from .limits import locked_error
from .package import Package, attributes, local_name
from .visibility import WHITE, Color, Visibility, hex_color, points, visibility

MAX_STYLE_DEPTH = 20
MAX_SPACES = 100
# Comments, tracked deletions, descriptions of pictures, list numbers, reading aids and scripts.
SKIPPED = {"annotation", "tracked-changes", "title", "desc", "number", "ruby-text", "script", "binary-data", "forms"}
CHARACTERS = {"tab": "\t", "line-break": "\n"}
SHAPES = {"frame", "custom-shape", "rect", "ellipse", "g"}
# The family of the style that an element names, where that is not the element's own tag.
FAMILIES = {"p": "paragraph", "h": "paragraph", "span": "text", "a": "text"} | dict.fromkeys(SHAPES, "graphic")


@dataclass(frozen=True)
class _Style:
    """A style together with those it is based on. `names` starts with its own."""

    names: tuple[str, ...] = ()
    text: dict[str, str] = field(default_factory=dict)
    box: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Look:
    """The formatting that an element passes on to its content. The automatic colour, `None`, is always visible."""

    size: float = 12
    color: Color | None = None
    background: Color | None = WHITE
    opacity: float = 1
    is_hidden: bool = False
    is_raised: bool = False
    is_listed: bool = False

    def seen(self) -> Visibility:
        """Return how text with this formatting appears."""
        if self.is_hidden:
            return Visibility.COLLAPSED
        return visibility(self.size, self.color, self.background, self.opacity)


def _filled(box: dict[str, str], background: Color | None) -> Color | None:
    """Return the colour behind the content of an element with these properties, or `None` if it is no plain one."""
    fill = box.get("fill", "none")
    if fill not in ("none", "solid") or "background-image" in box:
        return None
    if fill == "solid":
        return hex_color(box.get("fill-color"))
    return hex_color(box.get("background-color")) or background


class _Reader:
    """Reads the body of one document, in order."""

    def __init__(self, *roots: Element) -> None:
        self.omissions = Omissions()
        self._elements: dict[tuple[str, str], Element] = {}
        self._resolved: dict[tuple[str, str], _Style] = {}
        for root in roots:
            for style in root.iter("{*}style", "{*}default-style"):
                settings = attributes(style)
                self._elements[settings.get("family", ""), settings.get("name", "")] = style

    def _style(self, family: str, name: str, depth: int = 0) -> _Style:
        """Return a style. The one without a name is the family's default."""
        element = self._elements.get((family, name))
        own_name = name.replace("_20_", " ")
        if element is None or depth > MAX_STYLE_DEPTH:
            return _Style((own_name,))
        if (family, name) not in self._resolved:
            parent = attributes(element).get("parent-style-name", "")
            base = self._style(family, parent, depth + 1) if name else _Style()
            text = dict(base.text)
            box = dict(base.box)
            for group in element:
                target = text if local_name(group) == "text-properties" else box
                if "color" in attributes(group):
                    target.pop("use-window-font-color", None)
                    target.pop("opacity", None)
                target.update(attributes(group))
                if "href" in attributes(group.find("{*}background-image")):
                    box["background-image"] = ""
            self._resolved[family, name] = _Style((own_name, *base.names[:MAX_STYLE_DEPTH]), text, box)
        return self._resolved[family, name]

    def _style_of(self, element: Element) -> _Style:
        tag = local_name(element)
        return self._style(FAMILIES.get(tag, tag), attributes(element).get("style-name", ""))

    def _look(self, element: Element, outer: _Look) -> _Look:
        style = self._style_of(element)
        text = style.text
        settings = attributes(element)
        size = points(text.get("font-size"), outer.size, whole=outer.size)
        is_automatic = text.get("use-window-font-color") == "true"
        color = hex_color(text.get("color"))
        # LibreOffice gives the automatic colour an opacity of 0, which it does not apply.
        opacity = 1 if is_automatic else points(text.get("opacity", "100%" if color else None), whole=1)
        is_hidden = text.get("display") in ("none", "true") or settings.get("display") == "none"
        position = text.get("text-position", "0").split(" ")[0]
        return _Look(
            size=outer.size if size is None else size,
            color=None if is_automatic else color or outer.color,
            background=_filled(text, _filled(style.box, outer.background)),
            opacity=outer.opacity if opacity is None else opacity,
            is_hidden=outer.is_hidden or is_hidden or settings.get("is-hidden") == "true",
            is_raised=outer.is_raised or position == "super" or (points(position) or 0) > 0,
            is_listed=outer.is_listed or local_name(element) == "list",
        )

    def blocks(self, parent: Element, outer: _Look) -> list[Paragraph]:
        """Return the paragraphs within an element."""
        paragraphs = []
        for child in parent:
            tag = local_name(child)
            if tag in ("p", "h"):
                paragraphs += self._paragraph(child, self._look(child, outer))
            elif tag == "table":
                paragraphs += table(self._rows(child, self._look(child, outer)))
            elif tag == "image":
                self.omissions.has_pictures = True
            elif tag not in SKIPPED:
                paragraphs += self.blocks(child, self._look(child, outer))
        return paragraphs

    def _rows(self, parent: Element, outer: _Look) -> list[list[list[Paragraph]]]:
        rows = []
        for child in parent:
            look = self._look(child, outer)
            if local_name(child) == "table-row":
                rows.append([self.blocks(cell, self._look(cell, look)) for cell in child.iterfind("{*}table-cell")])
            else:
                rows += self._rows(child, look)
        return rows

    def _paragraph(self, element: Element, look: _Look) -> list[Paragraph]:
        if any(attributes(mark).get("is-hidden") == "true" for mark in element.iterfind("{*}hidden-paragraph")):
            look = replace(look, is_hidden=True)
        builder = ParagraphBuilder(self.omissions)
        boxes = self._add_text(element, look, builder)
        style = self._style_of(element)
        is_hanging = (points(style.box.get("text-indent")) or 0) < 0
        is_aligned_left = style.box.get("text-align") not in ("center", "end", "right")
        kind = paragraph_kind(style.names, is_aligned_left, is_hanging or look.is_listed)
        indent = points(style.box.get("margin-left")) or 0
        return builder.finish(Kind.OTHER if local_name(element) == "h" else kind, indent) + boxes

    def _add_text(self, element: Element, look: _Look, builder: ParagraphBuilder) -> list[Paragraph]:
        """Add an element's text to the builder, and return the paragraphs of its text boxes."""
        boxes = []
        seen = look.seen()
        builder.add((element.text or "").replace("\n", " "), seen, look.is_raised)
        for child in element:
            tag = local_name(child)
            if tag == "note":
                self.omissions.drop_note("".join(child.itertext()))
            elif tag == "s":
                builder.add(" " * min(int(attributes(child).get("c", 1)), MAX_SPACES), seen)
            elif tag in CHARACTERS:
                builder.add(CHARACTERS[tag], seen)
            elif tag in SHAPES:
                boxes += self.blocks(child, self._look(child, _Look(background=look.background)))
            elif tag not in SKIPPED or tag == "title":  # in a paragraph, that is the field for the document's title
                boxes += self._add_text(child, self._look(child, look), builder)
            builder.add((child.tail or "").replace("\n", " "), seen, look.is_raised)
        return boxes


def read_odt(path: Path) -> Content:
    """Return the content of an .odt file, with its tracked changes accepted."""
    with ZipFile(path) as archive:
        package = Package(archive)
        if b"encryption-data" in package.read("META-INF/manifest.xml"):
            raise locked_error()
        styles = package.optional_xml("styles.xml")
        content = package.xml("content.xml")
    reader = _Reader(styles, content)
    page = _Look(background=_filled(attributes(styles.find(".//{*}page-layout-properties")), WHITE))
    return content_of(reader.blocks(content.find("{*}body"), page), reader.omissions)
