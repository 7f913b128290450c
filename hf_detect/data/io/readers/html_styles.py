"""Working out how an HTML element looks, from its tag, its attributes and its CSS."""

import re
from dataclasses import dataclass, field

from lxml.etree import _Element as Element
from tinycss2.color3 import parse_color

from .content import Kind
from .css import with_variables
from .visibility import BLACK, MIN_FONT_SIZE, WHITE, Color, Visibility, hex_color, points, visibility

HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
BLOCKS = HEADINGS | {
    *("address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "div", "dl", "dt"),
    *("fieldset", "figcaption", "figure", "footer", "form", "header", "hgroup", "hr", "legend", "li", "main", "menu"),
    *("nav", "ol", "p", "pre", "section", "summary", "table", "td", "th", "tr", "ul"),
}
KINDS = {"blockquote": Kind.QUOTATION, "pre": Kind.CODE} | dict.fromkeys(("li", "dd", "center", *HEADINGS), Kind.OTHER)
# In points: how far text must be moved to be out of sight, and the width that percentages are of.
OFF_SCREEN = 350
PAGE_WIDTH = 800
MAX_VARIABLES = 2000
NO_AREA = re.compile(r"rect\((?:[01](?:px)?[\s,]*){4}\)|inset\((?:[5-9]\d|100)%\)|circle\(0\w*\)|scale[xy]?\(0[,)]")
TRANSLATION = re.compile(r"translate[xy]?\(([^,)]*)")


@dataclass(frozen=True, slots=True)
class Look:
    """The formatting of an element, which its content inherits. Sizes are in points."""

    size: float = 12
    color: Color | None = BLACK
    color_opacity: float = 1
    background: Color | None = WHITE
    opacity: float = 1
    is_collapsed: bool = False
    is_invisible: bool = False
    is_block: bool = False
    is_raised: bool = False
    keeps_lines: bool = False
    kind: Kind = Kind.PLAIN
    indent: float = 0
    variables: dict[str, str] = field(default_factory=dict)

    def seen(self) -> Visibility:
        """Return how text with this formatting appears."""
        if self.is_collapsed:
            return Visibility.COLLAPSED
        opacity = 0 if self.is_invisible else self.opacity * self.color_opacity
        return visibility(self.size, self.color, self.background, opacity)


def _color(value: str) -> tuple[Color | None, float]:
    """Return a colour and its opacity. The colour is `None` if it is not understood."""
    # The parser does not know the form without commas, as in `rgb(0 0 0 / 50%)`.
    arguments = re.fullmatch(r"(rgb|hsl)a?\((.*)\)", value)
    if arguments:
        parts = re.split(r"[\s,/]+", arguments[2].strip())
        value = f"{arguments[1]}a({','.join([*parts[:3], str(_share(parts[3]) if len(parts) > 3 else 1)])})"
    parsed = parse_color(value) if value else None
    if parsed is None or isinstance(parsed, str):
        return hex_color(value), 1
    return (255 * parsed.red, 255 * parsed.green, 255 * parsed.blue), parsed.alpha


def _share(value: str) -> float:
    """Return a number or a percentage as a share, or 1 for anything else."""
    share = points(value if value.endswith("%") else f"{value}pt", whole=1)
    return 1 if share is None else share


def _background(css: dict[str, str], outer: Color | None, color: Color | None) -> Color | None:
    value = css.get("background-color", "inherit")
    if css.get("background-image", "none") != "none":
        return None
    if value in ("inherit", "initial", "unset", "none"):
        return outer
    fill, opacity = (color, 1.0) if value == "currentcolor" else _color(value)
    if opacity >= 1 or fill is None:
        return fill
    if outer is None:
        return None
    red, green, blue = (opacity * own + (1 - opacity) * behind for own, behind in zip(fill, outer, strict=True))
    return red, green, blue


def _is_out_of_sight(css: dict[str, str], size: float) -> bool:
    """Return whether an element is moved off the screen, or clipped to nothing."""

    def length(name: str) -> float | None:
        return points(css.get(name), size, PAGE_WIDTH)

    shifts = [length(name) for name in ("text-indent", "margin-left", "margin-top")]
    shifts += [points(shift, size, whole=0) for shift in TRANSLATION.findall(css.get("transform", ""))]
    if css.get("position") in ("absolute", "fixed", "relative"):
        shifts += [length("left"), length("top")]
        if max(abs(length("left") or 0), abs(length("right") or 0)) > 3 * PAGE_WIDTH:
            return True
    if any(shift is not None and shift < -OFF_SCREEN for shift in shifts):
        return True
    sides = (length(name) for name in ("width", "height", "max-width", "max-height"))
    if css.get("overflow") in ("hidden", "clip") and any(side is not None and side < MIN_FONT_SIZE for side in sides):
        return True
    return any(NO_AREA.match(css.get(name, "")) for name in ("clip", "clip-path", "transform"))


def _from_attributes(element: Element) -> dict[str, str]:
    """Return the CSS that an element's tag and attributes stand for."""
    names = {"bgcolor": "background-color", "background": "background-image", "align": "text-align"}
    names |= {"font": {"color": "color"}, "body": {"text": "color"}}.get(element.tag, {})
    css = {names[name]: value.strip().lower() for name, value in element.items() if name in names}
    if "hidden" in element.attrib:
        css["display"] = "none"
    elif element.tag in BLOCKS:
        css["display"] = "block"
    if element.tag == "pre":
        css["white-space"] = "pre"
    elif element.tag == "sup":
        css["vertical-align"] = "super"
    elif element.tag == "a" and "href" in element.attrib:
        css["color"] = "blue"
    return css


def _kind(element: Element, css: dict[str, str], outer: Kind) -> Kind:
    if outer is Kind.CODE or (outer is Kind.QUOTATION and element.tag != "pre"):
        return outer
    is_hanging = (points(css.get("text-indent")) or 0) < 0
    is_other = is_hanging or css.get("text-align") in ("center", "right", "end")
    return KINDS.get(element.tag, Kind.OTHER if is_other else outer)


def look_of(element: Element, declared: dict[str, str], outer: Look) -> Look:
    """Return an element's formatting, from the CSS that is declared on it and the formatting of its parent."""
    variables = {name: value for name, value in declared.items() if name.startswith("--")}
    variables = outer.variables | variables if variables and len(outer.variables) < MAX_VARIABLES else outer.variables
    css = _from_attributes(element) | {name: with_variables(value, variables) for name, value in declared.items()}
    size = points(css.get("font-size"), outer.size, whole=outer.size)
    if size is None:
        size = 12 if css.get("font-size", "inherit") not in ("inherit", "smaller", "larger") else outer.size
    ink = css.get("-webkit-text-fill-color", css.get("color", "inherit"))
    is_inherited = ink in ("inherit", "currentcolor", "unset")
    color, color_opacity = (outer.color, outer.color_opacity) if is_inherited else _color(ink)
    background = _background(css, outer.background, color)
    display = css.get("display", "inline")
    is_block = not display.startswith(("inline", "none", "contents"))
    is_hidden = display == "none" or css.get("content-visibility") == "hidden" or _is_out_of_sight(css, size)
    indent = sum(points(css.get(name), size, PAGE_WIDTH) or 0 for name in ("margin-left", "padding-left"))
    return Look(
        size=size,
        color=color,
        # Transparent letters may show a gradient that is clipped to them.
        color_opacity=1 if css.get("background-image", "none") != "none" else color_opacity,
        background=background,
        opacity=outer.opacity * _share(css.get("opacity", "1")),
        is_collapsed=outer.is_collapsed or is_hidden,
        is_invisible=css["visibility"] in ("hidden", "collapse") if "visibility" in css else outer.is_invisible,
        is_block=is_block,
        is_raised=outer.is_raised or css.get("vertical-align") == "super",
        keeps_lines=css["white-space"].startswith(("pre", "break")) if "white-space" in css else outer.keeps_lines,
        kind=_kind(element, css, outer.kind) if is_block else outer.kind,
        indent=outer.indent + indent if is_block else outer.indent,
        variables=variables,
    )
