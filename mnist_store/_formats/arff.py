"""Weka's ARFF: `@attribute` lines name the columns, and rows follow `@data`, dense or sparse.

A value may stand in either kind of quote, with backslash escapes, and `%` starts a comment.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_COLUMNS
from mnist_store._formats.base import Format, Kind
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.csv import layout as layouts
from mnist_store._formats.csv import lines, reader
from mnist_store._formats.csv.lines import Line
from mnist_store._formats.imported import imported
from mnist_store._formats.spool import Spool
from mnist_store._storage.entry import Entry

_START = re.compile(rb"(?i)(\xef\xbb\xbf)?(\s|%[^\n]*\n)*+@relation\s")
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|%.*|[{}]|[^\s,{}%]+""")
_PLAIN_ROW = re.compile(r"[^'\"%{\t ]*\s*")
_NUMERIC = ("numeric", "integer", "real")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


class _Attribute(NamedTuple):
    name: str
    is_nominal: bool
    omitted: str
    """The value of a cell that a sparse row leaves out."""
    words: frozenset[str] | None
    """What its cells may hold besides numbers. `None` for any text."""


def _recognises(head: bytes, entry: Entry) -> bool:
    """A file's opening comment may be longer than the head."""
    is_comment = head.lstrip().startswith(b"%") and ".arff" in entry.name.lower()
    return is_comment or _START.match(head) is not None


def _unpack(entry: Entry, spool: Spool, options: OpenOptions) -> None:
    with lines.read(entry, has_long_cells=False) as found:
        uncommented = (line for line in found if not line.text.lstrip().startswith("%"))
        attributes = _attributes(uncommented, str(entry))
        blocks = lines.blocks(_as_csv(line, attributes, str(entry)) for line in uncommented)
        top = next(blocks, [])
        if not top or not attributes:
            raise FormatError(f"{entry} has no attributes, or no rows after @data. Fetch it again.")
        header = [attribute.name for attribute in attributes]
        if attributes[-1].is_nominal and options.labels is None:  # the class, by Weka's convention
            options = options._replace(labels=header[-1])
        sample = [lines.cells(line.text, ",") for line in top[: reader.SAMPLE_LINES]]
        layout = layouts.assign(",", top[0].number, header, sample, options, str(entry))
        declared = {place: attribute.words for place, attribute in enumerate(attributes)}
        reader.spool_blocks(chain([top], blocks), replace(layout, declared=declared), spool)


def _tokens(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text) if not token.startswith("%")]


def _unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _attributes(found: Iterator[Line], where: str) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for line in found:
        keyword, *rest = _tokens(line.text) or [""]
        match keyword.lower(), rest:
            case "@data", _:
                break
            case "@attribute", [name, "{", first, *others]:
                values = frozenset(_unquoted(value).strip() for value in (first, *others))
                attributes.append(_Attribute(_unquoted(name), True, first, values))
            case "@attribute", [name, kind, *_]:
                words = frozenset[str]() if kind.lower() in _NUMERIC else None
                attributes.append(_Attribute(_unquoted(name), False, "0", words))
            case other, _ if other != "@relation":
                raise FormatError(
                    f"{where}, line {line.number}: an @attribute or @data is due. Mend it."
                )
        if line.number > MAX_COLUMNS:
            raise FormatError(f"{where} declares over {MAX_COLUMNS:,} attributes. Check the file.")
    return attributes


def _as_csv(line: Line, attributes: list[_Attribute], where: str) -> Line:
    if _PLAIN_ROW.fullmatch(line.text):
        return line
    cells = _tokens(line.text)
    if cells[:1] == ["{"]:
        pairs = cells[1:-1]
        cells = [attribute.omitted for attribute in attributes]
        try:
            for place, value in zip(pairs[::2], pairs[1::2], strict=True):
                column = int(place)
                if not 0 <= column < len(cells):
                    raise ValueError(column)
                cells[column] = value
        except ValueError:
            raise FormatError(
                f"{where}, line {line.number}: a sparse row has pairs of a column's number and its "
                "value. Mend that line."
            ) from None
    return Line(line.number, ",".join(lines.quoted(_unquoted(cell)) for cell in cells) + "\n")


FORMAT = Format(
    "arff",
    lambda file, options: imported(file.entry, _unpack, options.of_tables()),
    _recognises,
    suffixes=(".arff",),
    glance=lambda file: Kind.TABLE,
)
