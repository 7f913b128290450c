"""Reading a Word document. Needs the `documents` extra.

Converters such as mammoth drop the formatting that hides text, so the XML is read here.
"""

import email
import email.policy
import posixpath
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

from lxml.etree import _Element as Element

from .content import Content, Omissions, Paragraph, ParagraphBuilder, content_of, table
from .docx_styles import WHITE_THEME_COLORS, Style, Styles, is_on, kind_and_indent, properties, run_visibility, shaded
from .html import decoded, html_paragraphs
from .limits import UnreadableError
from .package import Package, attributes, local_name
from .visibility import WHITE, Color, hex_color

ENCRYPTED_OFFICE = b"\xd0\xcf\x11\xe0"
# Tracked deletions, and the reading aids above East Asian text.
SKIPPED = {"del", "moveFrom", "rt", "pPr", "rPr", "sdtPr"}
CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
DRAWINGS = {"drawing", "pict", "object"}
NOTE_REFERENCES = {"footnoteReference", "endnoteReference"}


def _children(parent: Element, tags: set[str]) -> Iterator[Element]:
    """Yield the outermost descendants with these tags, through wrappers such as links and content controls."""
    children = list(parent)
    if local_name(parent) == "AlternateContent":
        # The alternatives repeat each other.
        children = [child for child in children if len(child)][:1]
    for child in children:
        if local_name(child) in tags:
            yield child
        elif local_name(child) not in SKIPPED:
            yield from _children(child, tags)


def _relationships(package: Package, part: str) -> list[dict[str, str]]:
    """Return a part's relationships, each with the name of a part in the package as its `Target`."""
    folder, name = posixpath.split(part)
    links = [attributes(link) for link in package.optional_xml(posixpath.join(folder, "_rels", f"{name}.rels"))]
    for link in links:
        link["Target"] = posixpath.normpath(posixpath.join(folder, link.get("Target", ""))).lstrip("/")
    return links


def _part_of_type(links: list[dict[str, str]], kind: str, default: str) -> str:
    return next((link["Target"] for link in links if link.get("Type", "").endswith(f"/{kind}")), default)


def _box_background(box: Element, background: Color | None) -> Color | None:
    """Return the fill of the shape around a text box, or `None` if it is no plain colour."""
    shape = box.getparent().getparent()
    if local_name(shape) != "wsp":  # the older drawing format
        fill = shape.get("fillcolor", "white").split(" ")[0]
        if shape.get("filled") in ("f", "false"):
            return background
        return WHITE if fill == "white" else hex_color(fill)
    color = shape.find("{*}spPr/{*}solidFill/*")
    if color is not None and len(color) == 0:
        return WHITE if color.get("val") in WHITE_THEME_COLORS else hex_color(color.get("val"))
    return background if shape.find("{*}spPr/{*}noFill") is not None else None


class _Reader:
    """Reads the body of one document, in order."""

    def __init__(self, package: Package, omissions: Omissions, is_embedded: bool = False) -> None:
        self.package = package
        self.omissions = omissions
        self.is_embedded = is_embedded
        self.part = _part_of_type(_relationships(package, ""), "officeDocument", "word/document.xml")
        self.links = _relationships(package, self.part)
        self.targets = {link.get("Id"): link["Target"] for link in self.links}
        self.styles = Styles(package.optional_xml(_part_of_type(self.links, "styles", "word/styles.xml")))
        # The fields that are open, innermost last: whether each is still in its code, which is not shown.
        self.fields: list[bool] = []

    def read(self) -> list[Paragraph]:
        """Return the body's paragraphs."""
        for kind in ("footnotes", "endnotes"):
            notes = self.package.optional_xml(_part_of_type(self.links, kind, f"word/{kind}.xml"))
            self.omissions.drop_note("".join(text.text or "" for text in notes.iter("{*}t")))
        root = self.package.xml(self.part)
        paragraphs = self._blocks(root, hex_color(attributes(root.find("{*}background")).get("color")) or WHITE)
        # A field that never ends has taken the rest of the text for its code.
        self.omissions.has_unread_part |= any(self.fields)
        return paragraphs

    def _blocks(self, parent: Element, background: Color | None) -> list[Paragraph]:
        paragraphs: list[Paragraph] = []
        builder = ParagraphBuilder(self.omissions)
        boxes: list[Paragraph] = []
        for block in _children(parent, {"p", "tbl", "altChunk"}):
            if local_name(block) == "p":
                style = self.styles.of_paragraph(block)
                boxes += self._add_runs(block, style, shaded(style.paragraph, background), builder)
                # A drop cap is a paragraph of its own, and so is the text before a deleted paragraph mark.
                is_drop_cap = style.paragraph.get("framePr", {}).get("dropCap", "none") != "none"
                if is_drop_cap or block.find("{*}pPr/{*}rPr/{*}del") is not None:
                    continue
                paragraphs += builder.finish(*kind_and_indent(style)) + boxes
                boxes = []
            else:
                paragraphs += builder.finish()
                paragraphs += self._table(block, background) if local_name(block) == "tbl" else self._embedded(block)
        return paragraphs + builder.finish() + boxes

    def _add_runs(
        self, paragraph: Element, style: Style, background: Color | None, builder: ParagraphBuilder
    ) -> list[Paragraph]:
        """Add a paragraph's text to the builder, and return the paragraphs of its text boxes."""
        runs = list(_children(paragraph, {"r"}))
        drawings = [drawing for run in runs for drawing in _children(run, DRAWINGS)]
        if any(drawing.find("{*}anchor[@behindDoc='1']") is not None for drawing in drawings):
            background = None
        # A cover page lays its text boxes over other shapes.
        is_layered = len(drawings) > 1 or any(drawing.find(".//{*}wgp") is not None for drawing in drawings)
        boxes = []
        for run in runs:
            formatting = self.styles.of_run(run, style)
            seen = run_visibility(formatting, background)
            is_raised = formatting.get("vertAlign", {}).get("val") == "superscript"
            is_note_mark = any(local_name(child) in NOTE_REFERENCES for child in run)
            for child in _children(run, {"t", "fldChar", *CHARACTERS, *DRAWINGS}):
                tag = local_name(child)
                if tag == "fldChar":
                    self._mark_field(attributes(child).get("fldCharType"))
                elif self.fields and self.fields[-1]:
                    continue
                elif tag in DRAWINGS:
                    boxes += self._text_boxes(child, None if is_layered else background, is_on(formatting, "vanish"))
                elif tag == "t":
                    builder.add("" if is_note_mark else (child.text or "").replace("\n", " "), seen, is_raised)
                else:
                    is_page_break = attributes(child).get("type") in ("page", "column")
                    builder.add(" " if is_page_break else CHARACTERS[tag], seen)
        return boxes

    def _mark_field(self, mark: str | None) -> None:
        if mark == "begin":
            self.fields.append(True)
        elif mark == "separate" and self.fields:
            # The result of a field within another's code is part of that code.
            self.fields[-1] = len(self.fields) > 1 and self.fields[-2]
        elif mark == "end" and self.fields:
            self.fields.pop()

    def _text_boxes(self, drawing: Element, background: Color | None, is_hidden: bool) -> list[Paragraph]:
        paragraphs = []
        for box in _children(drawing, {"txbxContent"}):
            paragraphs += self._blocks(box, _box_background(box, background))
        if not paragraphs:
            self.omissions.has_pictures = True
        if is_hidden:
            self.omissions.hide("".join(paragraph.text for paragraph in paragraphs))
            return []
        return paragraphs

    def _table(self, element: Element, background: Color | None) -> list[Paragraph]:
        formatting = properties(element, "tblPr")
        # A table's style shades some of its rows and columns, by rules that are not followed here.
        if self.styles.named(formatting.get("tblStyle", {}).get("val")).has_shading:
            background = None
        background = shaded(formatting, background)
        return table(
            [self._blocks(cell, shaded(properties(cell, "tcPr"), background)) for cell in _children(row, {"tc"})]
            for row in _children(element, {"tr"})
            if "del" not in properties(row, "trPr")
        )

    def _embedded(self, chunk: Element) -> list[Paragraph]:
        """Return the paragraphs of a file that Word inserts as it opens the document."""
        name = self.targets.get(attributes(chunk).get("id"), "")
        suffix = posixpath.splitext(name)[1].lower() if name in self.package.names else ""
        if suffix in (".html", ".htm", ".xhtml"):
            return html_paragraphs(decoded(self.package.read(name)), self.omissions)
        if suffix in (".mht", ".mhtml"):
            page = email.message_from_bytes(self.package.read(name), policy=email.policy.default).get_body(("html",))
            payload = None if page is None else page.get_payload(decode=True)
            if page is not None and isinstance(payload, bytes):
                return html_paragraphs(decoded(payload, page.get_content_charset()), self.omissions)
        if suffix == ".docx" and not self.is_embedded:
            with ZipFile(BytesIO(self.package.read(name))) as archive:
                return _Reader(Package(archive, self.package), self.omissions, is_embedded=True).read()
        self.omissions.has_unread_part = True
        return []


def read_docx(path: Path) -> Content:
    """Return the content of a .docx file, with its tracked changes accepted."""
    omissions = Omissions()
    with path.open("rb") as file:
        if file.read(4) == ENCRYPTED_OFFICE:
            raise UnreadableError("locked", "it needs a password, or is an old .doc file")
        with ZipFile(file) as archive:
            return content_of(_Reader(Package(archive), omissions).read(), omissions)
