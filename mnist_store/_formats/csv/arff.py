"""Weka's ARFF: `@attribute` lines name the columns, and rows as in CSV follow `@data`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_COLUMNS
from mnist_store._formats.contents import Asked, Contents
from mnist_store._formats.csv import layout as layouts
from mnist_store._formats.csv import lines, reader
from mnist_store._formats.csv.lines import Line
from mnist_store._formats.imported import imported
from mnist_store._formats.spool import Spool
from mnist_store._storage.entry import Entry

_START = re.compile(rb"(?i)(\xef\xbb\xbf)?(\s|%[^\n]*\n)*+@relation\s")
_ATTRIBUTE = re.compile(r"""(?i)\s*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))\s*(\S)""")


def recognises(head: bytes, entry: Entry) -> bool:
    """A file's opening comment may be longer than the head."""
    is_comment = head.lstrip().startswith(b"%") and ".arff" in entry.name.lower()
    return is_comment or _START.match(head) is not None


def read(entry: Entry, packed: bool, asked: Asked) -> Contents:
    return imported(entry, _unpack, asked.of_tables())


def _unpack(entry: Entry, spool: Spool, asked: Asked) -> None:
    with lines.read(entry) as found:
        uncommented = (line for line in found if not line.text.lstrip().startswith("%"))
        header, ends_in_class = _header(uncommented, str(entry))
        blocks = lines.blocks(_dense(line, str(entry)) for line in uncommented)
        top = next(blocks, [])
        if not top or not header:
            raise FormatError(f"{entry} has no attributes, or no rows after @data. Fetch it again.")
        quote = '"' if '"' in top[0].text and "'" not in top[0].text else "'"
        sample = [lines.cells(line.text, ",", quote) for line in top[: reader.SAMPLE_LINES]]
        # By Weka's convention a last attribute that lists its values is the class.
        usual = (
            asked._replace(labels=header[-1]) if ends_in_class and asked.labels is None else asked
        )
        layout = layouts.assign(",", top[0].number, header, sample, usual, str(entry))
        reader.spool_blocks(chain([top], blocks), replace(layout, quote=quote), spool)


def _header(found: Iterator[Line], where: str) -> tuple[list[str], bool]:
    names: list[str] = []
    is_nominal = False
    for line in found:
        if line.text.strip().lower().startswith("@data"):
            break
        if attribute := _ATTRIBUTE.match(line.text):
            names.append(attribute[1] or attribute[2] or attribute[3] or "")
            is_nominal = attribute[4] == "{"
        elif not line.text.strip().lower().startswith("@relation") or line.number > MAX_COLUMNS:
            raise FormatError(
                f"{where}, line {line.number}: an @attribute or @data is due. Mend it."
            )
        if len(names) > MAX_COLUMNS:
            raise FormatError(f"{where} declares over {MAX_COLUMNS:,} attributes. Check the file.")
    return names, is_nominal


def _dense(line: Line, where: str) -> Line:
    if line.text.lstrip().startswith("{"):
        raise FormatError(
            f"{where}, line {line.number}: this is sparse ARFF, which is not read. Save it dense, "
            "or as libsvm."
        )
    return line
