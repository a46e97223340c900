"""What the folders around pictures mean: `[split/]class/picture`, or no classes at all."""

import re
from typing import NamedTuple, TypeAlias
from urllib.parse import unquote

from mnist_store._base.errors import FormatError
from mnist_store._base.text import listed
from mnist_store._formats import names
from mnist_store._storage.entry import Entry

_NUMBERED = re.compile(r"(-?[0-9]{1,9})(?:-(.*))?")
_NO_CLASS = re.compile(r"unknown|unlabell?ed|all(classes)?|none|noclass|dummy|pictures|photos")
_LAY_OUT = "Lay the pictures out as split/class/picture or class/picture, or open an inner folder."


class Picture(NamedTuple):
    path: str
    """Below the folder that was opened, with `/`."""
    entry: Entry


Placed: TypeAlias = dict[Picture, tuple[str, ...]]
"""The folders that lie between each picture and its split. The first is its class."""


def by_split(path: str, pictures: list[Picture], known: set[str]) -> dict[str | None, Placed]:
    """The pictures of each split, under `None` if no folder names one."""
    placed = _unwrapped({p: tuple(p.path.split("/")[:-1]) for p in pictures}, known)
    tops = _tops(placed)
    shallow = {folders[0] for folders in placed.values() if len(folders) == 1}
    named = _split_names(tops, known)
    others = tops - named.keys()
    # Beside splits, a folder such as `plots` is no class.
    strays = {top for top in others if len(named) > 1 and names.parse(top).is_byproduct}
    # Beside splits, `images` holds those whose split only a table can tell.
    unsplit = {top for top in others if names.is_plain_role(top)}
    classes = sorted(shallow - named.keys() - strays - unsplit)
    # "train" can be a class, beside "car" and "plane".
    if not named or (shallow - strays == tops - strays and len(classes) > 1):
        for picture, folders in placed.items():
            if any(folder.lower() in names.SPLITS for folder in folders[1:]):
                raise FormatError(f"{picture.entry} has a split folder below its class. {_LAY_OUT}")
        return {None: placed}
    if strange := [name for name in classes if name.lower() not in names.RARER_SPLITS]:
        raise FormatError(
            f"{path} mixes split folders with {listed(strange)}, which looks like a class. "
            f"{_LAY_OUT}"
        )
    splits: dict[str | None, Placed] = {}
    for picture, folders in placed.items():
        if folders and folders[0] not in strays:
            split = None if folders[0] in unsplit else named.get(folders[0], folders[0])
            splits.setdefault(split, {})[picture] = folders[1:]
    return {split: _unwrapped(inside, None) for split, inside in splits.items()}


def _tops(placed: Placed) -> set[str]:
    return {folders[0] for folders in placed.values() if folders}


def _unwrapped(placed: Placed, known: set[str] | None) -> Placed:
    """Without a lone folder around everything, unless splits are `known` and it names one."""
    while len(tops := _tops(placed)) == 1 and all(folders[1:] for folders in placed.values()):
        if known is not None and _split_names(tops, known):
            break
        placed = {picture: folders[1:] for picture, folders in placed.items()}
    return placed


def _split_names(folders: set[str], known: set[str]) -> dict[str, str]:
    """Of `train` and `train_noisy`, the first is the split "train" and the other keeps its name."""
    named: dict[str, str] = {}
    for folder in sorted(folders, key=lambda folder: (len(folder), folder)):
        split = folder if folder in known else names.parse(re.sub(r"\d+$", "", folder)).split
        if split:
            named[folder] = folder if split in named.values() else split
    return named


def drop_false_classes(splits: dict[str | None, Placed], keeps_doubtful: bool) -> list[str]:
    """Some folders only hold pictures, or were added because another loader demands a class.

    Those are `images`, `test/test`, `part_1` and `part_2`, and a lone `test/unknown`. Returns the
    ones dropped in doubt: each is alone in its split, and named unlike any class or filler.
    """
    doubtful = []
    tops = {split: _tops(placed) for split, placed in splits.items()}
    real = {folder for folders in tops.values() if len(folders) > 1 for folder in folders}
    for split, folders in tops.items():
        parsed = [names.parse(folder) for folder in folders]
        are_numbered = all(name.part is not None for name in parsed)
        are_parts = are_numbered and len({name.words for name in parsed}) == 1
        is_unshared = len(folders) == 1 and not folders <= real
        is_lone = is_unshared and not _NUMBERED.fullmatch(min(folders))
        is_filler = is_lone and bool(parsed[0].split or parsed[0].role or not parsed[0].words)
        if is_lone and real and not (is_filler or are_parts):
            is_filler = _NO_CLASS.fullmatch(names.squashed(folders)) is not None
            if not (is_filler or keeps_doubtful):
                doubtful.append(f"{split}/{min(folders)}")
                is_filler = True
        if are_parts or is_filler:
            splits[split] = {picture: inner[1:] for picture, inner in splits[split].items()}
    return doubtful


def class_folder(label: int, name: str | None) -> str:
    """A folder name that is safe everywhere, and from which the label and name come back."""
    if name is None or name == str(label):
        return str(label)
    safe = re.sub(
        r"[^\w-]", lambda c: "".join(f"%{b:02X}" for b in c[0].encode(errors="replace")), name
    )
    return f"{label}-{safe.encode()[:200].decode(errors='ignore')}"


def number_classes(folders: list[str]) -> tuple[dict[str, int], dict[int, str]]:
    """Folders such as `7` or `7-Sneaker` give their own label. Others count in sorted order."""
    matches = [_NUMBERED.fullmatch(folder) for folder in folders]
    classes = {int(m[1]): m[0] if m[2] is None else unquote(m[2]) for m in matches if m}
    if len(classes) == len(folders) and min(classes, default=0) >= 0:
        return dict(zip(folders, classes, strict=True)), dict(sorted(classes.items()))
    return {folder: label for label, folder in enumerate(folders)}, dict(enumerate(folders))


def natural(path: str) -> list[str | int]:
    pieces = re.split(r"([0-9]+)", path.casefold())
    return [int(piece) if n % 2 else piece for n, piece in enumerate(pieces)]
