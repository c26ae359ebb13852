"""Shapes and text in a self-contained SVG file. Users' text only ever becomes an element's text."""

from typing import NamedTuple
from xml.etree import ElementTree

from agent.text import printable

INK = "#1f2933"
GREY = "#616e7c"
_FONTS = "-apple-system, 'Segoe UI', Helvetica, Arial, 'Liberation Sans', sans-serif"
# The viewer picks the font, so widths are generous guesses, in ems.
_NARROW, _WIDE = frozenset(" .,:;/|()'ijlftr-"), frozenset("mwMW@=")


class Paint(NamedTuple):
    fill: str
    stroke: str = "none"


def text_width(text: str, size: float) -> float:
    return size * sum(map(_ems, printable(text)))


def _ems(char: str) -> float:
    if char in _NARROW:
        return 0.37
    if char in _WIDE or not char.isascii():
        return 1.0
    return 0.74 if char.isupper() else 0.63


def fitted(text: str, size: float, width: float) -> list[str]:
    """Break text into lines no wider than `width`: at a blank if there is one, or else anywhere."""
    lines, current, used = [], "", 0.0
    for char in printable(text):
        if current and used + _ems(char) * size > width:
            head, _, tail = current.rpartition(" ")
            lines.append(head or tail)
            current = tail if head else ""
            used = text_width(current, size)
        current += char
        used += _ems(char) * size
    return [*lines, current]


def _number(value: float) -> str:
    return f"{round(value, 1):g}"


class Canvas:
    def __init__(self) -> None:
        self._root = ElementTree.Element("svg")

    def rect(
        self, x: float, y: float, width: float, height: float, paint: Paint, radius: float = 4, tip: str = ""
    ) -> ElementTree.Element:
        sizes = {"x": x, "y": y, "width": width, "height": height, "rx": radius}
        attributes = {name: _number(value) for name, value in sizes.items()}
        shape = ElementTree.SubElement(self._root, "rect", attributes | paint._asdict())
        if tip:
            ElementTree.SubElement(shape, "title").text = printable(tip)
        return shape

    @staticmethod
    def set_height(shape: ElementTree.Element, height: float) -> None:
        """A box is drawn before its contents, which decide its height."""
        shape.set("height", _number(height))

    def text(
        self,
        x: float,
        y: float,
        text: str,
        size: float,
        colour: str = INK,
        anchor: str = "",
        bold: bool = False,
    ) -> None:
        attributes = {"x": _number(x), "y": _number(y), "font-size": _number(size), "fill": colour}
        if anchor:
            attributes["text-anchor"] = anchor
        if bold:
            attributes["font-weight"] = "600"
        ElementTree.SubElement(self._root, "text", attributes).text = printable(text)

    def finish(self, width: float, height: float, title: str) -> str:
        """Return the file, in ASCII."""
        heading = ElementTree.Element("title")
        heading.text = printable(title)
        self._root.insert(0, heading)
        self._root.attrib = {
            "xmlns": "http://www.w3.org/2000/svg",
            "width": _number(width),
            "height": _number(height),
            "viewBox": f"0 0 {_number(width)} {_number(height)}",
            "font-family": _FONTS,
            "role": "img",
        }
        ElementTree.indent(self._root)
        markup = ElementTree.tostring(self._root, encoding="unicode")
        return markup.encode("ascii", "xmlcharrefreplace").decode() + "\n"
