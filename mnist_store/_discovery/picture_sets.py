"""The pictures at a spec's addresses, and what their paths say of each."""

import glob
import posixpath
import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase, translate
from itertools import groupby
from os.path import commonprefix
from typing import NamedTuple

from mnist_store._base.errors import FormatError
from mnist_store._formats import spec as specs
from mnist_store._formats.pictures.folders import PictureFolder, in_natural_order
from mnist_store._formats.spec import Parts


class Run(NamedTuple):
    """Those pictures of one folder that an address names."""

    base: str
    """The address up to its first wildcard, with a closing `/`, or "" for the whole source."""
    folder: PictureFolder
    names: list[str]

    def paths(self) -> list[str]:
        prefix = self.folder.prefix
        return [prefix + name for name in self.names]

    def inner_folders(self) -> list[str]:
        return self.folder.prefix.removeprefix(self.base).split("/")[:-1]


class PictureSet(NamedTuple):
    runs: list[Run]

    def __bool__(self) -> bool:
        return bool(self.runs)

    def paths(self) -> list[str]:
        return [path for run in self.runs for path in run.paths()]

    def without(self, paths: Collection[str]) -> "PictureSet":
        if not paths:
            return self
        runs = (
            run._replace(names=[n for n in run.names if run.folder.prefix + n not in paths])
            for run in self.runs
        )
        return PictureSet([run for run in runs if run.names])

    def in_order(self, address: str | None, numbers: Mapping[str, int]) -> list[str]:
        """The paths by name, with 2 before 10. If folders are the labels, first by class."""
        if address not in (specs.FOLDER, specs.TOP_FOLDER):
            return _in_order(self.runs)

        def label(run: Run) -> int:
            return numbers.get(folder_title(run, address), -1)

        classes = groupby(sorted(self.runs, key=label), label)
        return [path for _, runs in classes for path in _in_order(list(runs))]

    def titles(self, address: str) -> dict[str, str]:
        """By path, what a `folder` or `name:` address gives. "" if it gives nothing."""
        titles: dict[str, str] = {}
        for run in self.runs:
            if address.startswith(specs.NAME_PREFIX):
                found = map(specs.name_pattern(address).search, run.names)
                groups = (match[1] or "" if match else "" for match in found)
                titles.update(zip(run.paths(), groups, strict=True))
            else:
                titles.update(dict.fromkeys(run.paths(), folder_title(run, address)))
        return titles

    def distinct_titles(self, address: str) -> set[str]:
        if address.startswith(specs.NAME_PREFIX):
            return set(self.titles(address).values()) - {""}
        return {folder_title(run, address) for run in self.runs} - {""}


def folder_title(run: Run, address: str) -> str:
    folders = run.inner_folders()
    return "/".join(folders[:1] if address == specs.TOP_FOLDER else folders)


def _in_order(runs: list[Run]) -> list[str]:
    if len(runs) > 1:
        return in_natural_order(PictureSet(runs).paths())
    return [
        path for run in runs for path in run._replace(names=in_natural_order(run.names)).paths()
    ]


def pictures_at(folders: Mapping[str, PictureFolder], parts: Parts) -> PictureSet:
    """Each address is a picture, a folder with all below it, or a glob of either."""
    runs: dict[str, Run] = {}
    for address in parts:
        for run in _runs_at(folders, address):
            earlier = runs.setdefault(run.folder.address, run)
            if earlier is not run:
                names = sorted({*earlier.names, *run.names})
                runs[run.folder.address] = earlier._replace(names=names)
    return PictureSet(sorted(runs.values(), key=lambda run: run.folder.address))


def addresses_of(folders: Mapping[str, PictureFolder]) -> list[str]:
    """Those of all folders that have pictures in them or below them."""
    return sorted({outer for address in folders if address for outer in enclosing(address)})


def _runs_at(folders: Mapping[str, PictureFolder], address: str) -> list[Run]:
    prefix = "" if address == "." else f"{address}/"
    if below := [folder for folder in folders.values() if folder.prefix.startswith(prefix)]:
        return [Run(prefix, folder, folder.names) for folder in below]
    outer, _, name = address.rpartition("/")
    if outer in folders and name in folders[outer].names:
        return [Run(folders[outer].prefix, folders[outer], [name])]
    if not glob.has_magic(address):
        return []
    pattern = address.split("/")
    fixed = next(n for n, piece in enumerate(pattern) if glob.has_magic(piece))
    base = "".join(f"{piece}/" for piece in pattern[:fixed])
    runs = (Run(base, folder, _matching(folder, pattern)) for folder in folders.values())
    return [run for run in runs if run.names]


def _matching(folder: PictureFolder, pattern: list[str]) -> list[str]:
    """The names that a glob matches, or all if it matches their folder or one above."""
    rests = [pattern]
    for piece in folder.prefix.split("/")[:-1]:
        rests = [after for rest in rests for after in _after(rest, piece)]
        if [] in rests:
            return folder.names
    # A file's name must use up a pattern, in which only `**` may come before the last piece.
    lasts = [rest[-1] for rest in rests if set(rest[:-1]) <= {"**"}]
    if not lasts:
        return []
    return list(filter(re.compile("|".join(map(translate, lasts))).match, folder.names))


def _after(pattern: list[str], name: str) -> list[list[str]]:
    """What may be left of a glob once it has matched one name. `**` matches any number."""
    if not pattern:
        return []
    if pattern[0] == "**":
        return [pattern, *_after(pattern[1:], name)] if pattern[1:] else [[]]
    return [pattern[1:]] if fnmatchcase(name, pattern[0]) else []


def keys_of(pictures: PictureSet) -> dict[str, str]:
    """By path, its part below the address without its suffix, by which masks are matched."""
    return {
        path: posixpath.splitext(path.removeprefix(run.base))[0]
        for run in pictures.runs
        for path in run.paths()
    }


def mask_of_each(pictures: PictureSet, masks: PictureSet) -> dict[str, str]:
    """By a picture's path, that of the mask with the same name.

    Failing that, what all names of one side begin or end with is left out, such as `_mask`.
    """
    ours, theirs = keys_of(pictures), keys_of(masks)
    if set(ours.values()).isdisjoint(theirs.values()):
        ours, theirs = _without_affixes(ours), _without_affixes(theirs)
    by_key: dict[str, str] = {}
    for path, key in theirs.items():
        if by_key.setdefault(key, path) != path:
            raise FormatError(f"{by_key[key]} and {path} are masks of one picture. Keep one.")
    return {path: by_key[key] for path, key in ours.items() if key in by_key}


def _without_affixes(keys: dict[str, str]) -> dict[str, str]:
    folders = [key.split("/")[:-1] for key in keys.values()]
    shared = len(commonprefix(folders))
    names = [key.rpartition("/")[2] for key in keys.values()]
    start = len(_letters_of(commonprefix(names)))
    end = len(_letters_of(commonprefix([name[start:][::-1] for name in names])))
    return {
        path: "/".join([*inner[shared:], name[start : len(name) - end].strip("-_ ")])
        for path, inner, name in zip(keys, folders, names, strict=True)
    }


def _letters_of(affix: str) -> str:
    """Without the digits that numbers happen to share."""
    return re.sub(r"\d+$", "", affix)


def enclosing(address: str) -> list[str]:
    """An address, and then the file and the folders that it lies in."""
    cuts = [place for place, letter in enumerate(address) if letter in "/:"]
    return [address, *(address[:cut] for cut in reversed(cuts))]


def is_within(address: str, others: Collection[str]) -> bool:
    return any(outer in others for outer in enclosing(address))
