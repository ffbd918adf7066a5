"""GraphML, GEXF and GML, each read in one pass into a node table and an edge table.

networkx's readers refuse ordinary files (Gephi's early namespace, repeated edges) and build a dict per edge.
"""

import html
import re
from collections import defaultdict
from typing import Any, NoReturn
from xml.parsers import expat

import numpy as np

from ..errors import GlassgraphError
from .contents import Contents
from .file import File, check_size, quoted
from .networks import network
from .table import Table, table_of

# No attribute can have these names, so none can hide an id.
_ID, _ENDS = "\0id", ["\0source", "\0target"]
_DEEPEST = 100


class _Records:
    """The nodes or the edges of a file, by attribute."""

    def __init__(self, file: File, word: str) -> None:
        self.file, self.word, self.count = file, word, 0
        self.values: dict[str, dict[int, str]] = defaultdict(dict)
        self.defaults: dict[str, str] = {}
        self.keys: dict[str, list[str | None]] = {key: [] for key in ([_ID] if word == "node" else _ENDS)}
        self._fields = [(key[1:], cells) for key, cells in self.keys.items()]

    def add(self, attributes: dict[str, str]) -> int:
        """Takes the id or the ends out of `attributes`, and gives the new row."""
        for name, cells in self._fields:
            cells.append(attributes.pop(name, None))
        self.count += 1
        return self.count - 1

    def table(self) -> Table:
        names = dict.fromkeys([*self.values, *self.defaults])
        check_size(self.file.name, len(names), "columns")
        check_size(self.file.name, len(names) * self.count, "values")
        columns: dict[str, Any] = dict(self.keys)
        for name in names:
            columns[name] = np.full(self.count, self.defaults.get(name), dtype=object)
            columns[name][list(self.values[name])] = list(self.values[name].values())
        return table_of(self.file.name, self.count, columns, self.word)


def _contents(records: dict[str, _Records], directed: bool) -> Contents:
    return network(records["edge"].table(), _ENDS, records["node"].table(), _ID, directed)


class _Markup:
    """Handles the elements of both GraphML and GEXF, whatever their namespace."""

    def __init__(self, file: File) -> None:
        self.file, self.directed, self.graphs = file, False, 0
        self.records = {word: _Records(file, word) for word in ("node", "edge")}
        self.titles: dict[tuple[str, str], str] = {}
        self.declaring: list[tuple[str, str]] = []
        self.owners: list[tuple[str, int]] = []
        self.kind, self.key, self.depth = "node", "", 0
        self.text: list[str] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        self.text.clear()
        self.depth += 1
        if self.depth > _DEEPEST:
            self.refuse(f"nests elements more than {_DEEPEST} deep")
        if tag in self.records:
            self.owners.append((tag, self.records[tag].add(attributes)))
            for name in ("label", "weight"):
                if name in attributes:
                    self.set(name, attributes[name])
        elif tag == "data":
            self.key = attributes.get("key", "")
        elif tag == "attvalue":
            self.set_by_key(attributes.get("for", attributes.get("id", "")), attributes.get("value", ""))
        elif tag in ("key", "attribute"):
            self.declare(attributes.get("for", "all") if tag == "key" else self.kind, attributes)
        elif tag == "attributes":
            self.kind = attributes.get("class", "node")
        elif tag == "graph" and not self.owners:
            self.graphs += 1
            self.directed = "directed" in (attributes.get("edgedefault"), attributes.get("defaultedgetype"))
            if self.graphs > 1:
                self.refuse("holds several graphs")
        elif tag == "hyperedge":
            self.refuse("has hyperedges")

    def end(self, tag: str) -> None:
        tag = tag.rpartition(":")[2]
        self.depth -= 1
        if tag in self.records:
            self.owners.pop()
        elif tag == "data":
            self.set_by_key(self.key, "".join(self.text))
        elif tag == "default":
            for kind, title in self.declaring:
                self.records[kind].defaults[title] = "".join(self.text)
        elif tag == "NodeLabel" and (label := "".join(self.text).strip()):  # yEd
            self.set("label", label)

    def declare(self, kind: str, attributes: dict[str, str]) -> None:
        key = attributes.get("id", "")
        title = attributes.get("attr.name") or attributes.get("title") or key
        kinds = (
            [] if "yfiles.type" in attributes else [word for word in self.records if kind in (word, "all")]
        )
        self.declaring = [(word, title) for word in kinds]
        self.titles |= {
            (word, key): "" if word not in kinds else title for word in self.records if kind in (word, "all")
        }

    def set_by_key(self, key: str, value: str) -> None:
        if self.owners and (title := self.titles.get((self.owners[-1][0], key), key)):
            self.set(title, value)

    def set(self, title: str, value: str) -> None:
        if self.owners:
            kind, row = self.owners[-1]
            self.records[kind].values[title][row] = value

    def doctype(self, name: str, system: str | None, public: str | None, has_definitions: int) -> None:
        if has_definitions:
            self.refuse("defines entities in its DOCTYPE, which can expand without bound")

    def refuse(self, fault: str) -> NoReturn:
        raise GlassgraphError(f"{self.file.name} {fault}. Export it again as one plain graph.")


def _refuse_early(file: File, opening: str) -> None:
    """Counting takes a moment, where parsing would take minutes."""
    for word in ("node", "edge"):
        check_size(file.name, file.content.count(opening.format(word).encode()), f"{word}s")


def read_markup(file: File) -> Contents:
    _refuse_early(file, "<{} ")
    markup, parser = _Markup(file), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = markup.start, markup.end
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = markup.text.append, markup.doctype
    with file.read_as("XML", expat.ExpatError, LookupError, ValueError):
        parser.Parse(file.content.lstrip(), True)
    return _contents(markup.records, markup.directed)


_GML_ENTRY = re.compile(r'\s*(?:#.*|(\])|([A-Za-z_][\w.-]*)\s*(?:(\[)|"([^"]*)"|([^\s\[\]"]+))|(\S+))')


def read_gml(file: File) -> Contents:
    _refuse_early(file, "{} [")
    records = {word: _Records(file, word) for word in ("node", "edge")}
    text, directed, graphs = file.text().rstrip(), False, 0
    inside: list[str] = []
    entry: dict[str, str] = {}
    for match in _GML_ENTRY.finditer(text):
        closes, key, opens, string, bare, stray = match.groups()
        if stray or (closes and not inside):
            line = text.count("\n", 0, match.end()) + 1
            raise GlassgraphError(
                f"{file.name}, line {line}: {quoted(match[0].strip())} is not GML. Correct it."
            )
        if opens:
            inside.append(key)
            graphs += inside == ["graph"]
            entry = {} if len(inside) == 2 else entry
        elif closes:
            if (word := inside.pop()) in records and len(inside) == 1:
                row = records[word].add(entry)
                for name, value in entry.items():
                    records[word].values[name][row] = value
        elif key and len(inside) == 2:
            entry[key] = bare or html.unescape(string)
        elif key == "directed" and len(inside) == 1:
            directed = bare == "1"
    if inside or graphs > 1:
        fault = "is cut short: a bracket is never closed" if inside else "holds several graphs"
        raise GlassgraphError(f"{file.name} {fault}. Export it again as one plain graph.")
    return _contents(records, directed)
