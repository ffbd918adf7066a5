"""Elements of SVG and HTML, in which text stays text."""

import re
from typing import Any
from xml.etree.ElementTree import Element, SubElement

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def add(parent: Element, tag: str, text: str | None = None, **attributes: Any) -> Element:
    written = {
        name.strip("_").replace("_", "-"): f"{value:.2f}".rstrip("0").rstrip(".")
        if isinstance(value, float)
        else str(value)
        for name, value in attributes.items()
        if value is not None
    }
    child = SubElement(parent, tag, written)
    child.text = text and _NOT_IN_XML.sub("\ufffd", text)
    return child
