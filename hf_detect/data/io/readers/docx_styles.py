"""Resolving the formatting of Word's paragraphs and runs through their styles."""

from dataclasses import dataclass, field

from lxml.etree import _Element as Element

from .content import Kind, paragraph_kind
from .package import attributes, local_name
from .visibility import BLACK, WHITE, Color, Visibility, blends_in, hex_color, points, visibility

# The attributes of each property, by the property's tag.
Properties = dict[str, dict[str, str]]
MAX_STYLE_DEPTH = 20
WHITE_THEME_COLORS = ("background1", "light1", "bg1", "lt1", "white")
HIGHLIGHTS = {"white": WHITE, "black": BLACK}


@dataclass(frozen=True)
class Style:
    """A style together with those it is based on. `names` starts with its own."""

    names: tuple[str, ...] = ()
    paragraph: Properties = field(default_factory=dict)
    run: Properties = field(default_factory=dict)
    has_shading: bool = False


def properties(parent: Element | None, tag: str) -> Properties:
    """Return the properties in a child such as `rPr`."""
    holder = None if parent is None else parent.find(f"{{*}}{tag}")
    if holder is None:
        return {}
    found = {local_name(child): attributes(child) for child in holder}
    if "numPr" in found:
        found["numPr"] = attributes(holder.find("{*}numPr/{*}numId"))
    if "textFill" in found:
        found["textFill"] = _text_fill(holder.find("{*}textFill"))
    return found


def _text_fill(fill: Element) -> dict[str, str]:
    """Return the colour and transparency of a text effect, which overrides the run's colour."""
    if fill.find("{*}noFill") is not None:
        return {"transparency": "100000"}
    color = attributes(fill.find("{*}solidFill/{*}srgbClr")).get("val", "")
    return {"color": color, "transparency": attributes(fill.find("{*}solidFill//{*}alpha")).get("val", "0")}


def merged(base: Properties, override: Properties) -> Properties:
    """Return `base` with the properties of `override`. Only an indent is inherited side by side."""
    result = base | override
    if "ind" in base and "ind" in override:
        inherited = dict(base["ind"])
        if "firstLine" in override["ind"]:
            inherited.pop("hanging", None)
        result["ind"] = inherited | override["ind"]
    return result


def is_on(found: Properties, name: str) -> bool:
    """Return whether a switch such as `vanish` is set."""
    return name in found and found[name].get("val") not in ("0", "false", "off")


def _number(value: str | None, per_point: int, default: float = 0) -> float:
    """Return in points a measure that has a unit, or else counts `per_point` to the point."""
    length = points(value)
    if value is None or length is None:
        return default
    return length if value[-1].isalpha() or value[-1] == "%" else float(value) / per_point


def shaded(found: Properties, background: Color | None) -> Color | None:
    """Return the colour behind text with these properties, on `background`. It is `None` for a pattern."""
    shading = found.get("shd", {})
    pattern = shading.get("val", "clear")
    if pattern == "solid":
        return hex_color(shading.get("color")) or BLACK
    if pattern not in ("clear", "nil"):
        return None
    return hex_color(shading.get("fill")) or (None if "themeFill" in shading else background)


def run_visibility(run: Properties, background: Color | None) -> Visibility:
    """Return how a run appears. The automatic colour always stands out from its background."""
    if is_on(run, "vanish"):
        return Visibility.COLLAPSED
    background = shaded(run, background)
    highlight = run.get("highlight", {}).get("val", "none")
    if highlight != "none":
        background = HIGHLIGHTS.get(highlight)
    color = run.get("color", {})
    fill = run.get("textFill", {})
    is_theme_white = color.get("themeColor") in WHITE_THEME_COLORS and "themeShade" not in color
    ink = hex_color(fill.get("color")) or (WHITE if is_theme_white else hex_color(color.get("val")))
    opacity = 1 if "textOutline" in run and not fill.get("color") else 1 - _number(fill.get("transparency"), 100_000)
    size = _number(run.get("sz", {}).get("val"), 2, default=10)
    width = _number(run.get("w", {}).get("val", "").rstrip("%"), 100, default=1)
    return visibility(size * min(width, 1), ink, background, opacity)


def kind_and_indent(style: Style) -> tuple[Kind, float]:
    """Return the kind of a paragraph with this formatting, and its indent in points."""
    indent = style.paragraph.get("ind", {})
    is_hanging = _number(indent.get("hanging"), 20) > 0 or _number(indent.get("firstLine"), 20) < 0
    is_listed = style.paragraph.get("numPr", {}).get("val", "0") != "0"
    is_aligned_left = style.paragraph.get("jc", {}).get("val") not in ("center", "right", "end")
    kind = paragraph_kind(style.names, is_aligned_left, is_hanging or is_listed)
    return kind, _number(indent.get("left", indent.get("start")), 20)


class Styles:
    """The styles of one document."""

    def __init__(self, root: Element) -> None:
        self._elements = {attributes(style).get("styleId", ""): style for style in root.iterfind("{*}style")}
        self._resolved: dict[str, Style] = {}
        self._default_run = properties(root.find("{*}docDefaults/{*}rPrDefault"), "rPr")
        self._default_paragraph = properties(root.find("{*}docDefaults/{*}pPrDefault"), "pPr")
        self._default_id = ""
        for style_id, element in self._elements.items():
            settings = attributes(element)
            if settings.get("type") == "paragraph" and settings.get("default") in ("1", "true"):
                self._default_id = style_id

    def named(self, style_id: str | None, depth: int = 0) -> Style:
        """Return the style with this id. One that the document does not define has only a name."""
        if not style_id or depth > MAX_STYLE_DEPTH:
            return Style()
        if style_id not in self._elements:
            return Style((style_id,))
        if style_id not in self._resolved:
            element = self._elements[style_id]
            base = self.named(attributes(element.find("{*}basedOn")).get("val"), depth + 1)
            fills = (shaded({"shd": attributes(shading)}, WHITE) for shading in element.iter("{*}shd"))
            self._resolved[style_id] = Style(
                (attributes(element.find("{*}name")).get("val", style_id), *base.names[:MAX_STYLE_DEPTH]),
                merged(base.paragraph, properties(element, "pPr")),
                base.run | properties(element, "rPr"),
                base.has_shading or not all(blends_in(WHITE, fill) for fill in fills),
            )
        return self._resolved[style_id]

    def of_paragraph(self, paragraph: Element) -> Style:
        """Return a paragraph's formatting, and that which its runs inherit."""
        direct = properties(paragraph, "pPr")
        style = self.named(direct.get("pStyle", {}).get("val", self._default_id))
        formatting = merged(merged(self._default_paragraph, style.paragraph), direct)
        return Style(style.names, formatting, self._default_run | style.run)

    def of_run(self, run: Element, paragraph: Style) -> Properties:
        """Return a run's formatting."""
        direct = properties(run, "rPr")
        return paragraph.run | self.named(direct.get("rStyle", {}).get("val")).run | direct
