"""What the folders around pictures mean: `[split/]class/picture`, or no classes at all."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from mnist_store._base.errors import FormatError
from mnist_store._base.text import listed
from mnist_store._formats import names
from mnist_store._storage.entry import Entry

_NUMBERED = re.compile(r"(-?[0-9]{1,9})(?:-(.*))?")
_LAY_OUT = "Lay the pictures out as split/class/picture or class/picture, or open an inner folder."


class Picture(NamedTuple):
    parts: tuple[str, ...]
    """Its path below the folder that was opened."""
    entry: Entry


def by_split(path: str, pictures: list[Picture], known: set[str]) -> dict[str, list[Picture]]:
    """The pictures of each split, with their paths cut down to `class/...` or a bare name."""
    pictures = _unwrapped(pictures, known)
    tops = {p.parts[0] for p in pictures if len(p.parts) > 1}
    shallow = {p.parts[0] for p in pictures if len(p.parts) == 2}
    named = _split_names(tops, known)
    classes = sorted(shallow - named.keys())
    # "train" can be a class, beside "car" and "plane".
    if not named or (shallow == tops and len(classes) > 1):
        for parts, entry in pictures:
            if any(part.lower() in names.SPLITS for part in parts[1:-1]):
                raise FormatError(f"{entry} has a split folder below its class. {_LAY_OUT}")
        return {"train": pictures}
    if classes:
        raise FormatError(
            f"{path} mixes split folders with {listed(classes)}, which looks like a class. "
            + _LAY_OUT
        )
    splits: dict[str, list[Picture]] = {}
    for (top, *rest), entry in pictures:
        if rest:
            splits.setdefault(named.get(top, top), []).append(Picture(tuple(rest), entry))
    return _without_dummy_classes({name: _unwrapped(own, None) for name, own in splits.items()})


def _unwrapped(pictures: list[Picture], known: set[str] | None) -> list[Picture]:
    """Without a lone folder around everything, unless splits are `known` and it names one."""
    while len(tops := {p.parts[0] for p in pictures}) == 1 and all(p.parts[2:] for p in pictures):
        if known is not None and _split_names(tops, known):
            break
        pictures = [Picture(p.parts[1:], p.entry) for p in pictures]
    return pictures


def _split_names(folders: set[str], known: set[str]) -> dict[str, str]:
    """Of `train` and `train_noisy`, the first is the split "train" and the other keeps its name."""
    named: dict[str, str] = {}
    for folder in sorted(folders, key=lambda folder: (len(folder), folder)):
        split = folder if folder in known else names.parse(re.sub(r"\d+$", "", folder)).split
        if split:
            named[folder] = folder if split in named.values() else split
    return named


def _without_dummy_classes(splits: dict[str, list[Picture]]) -> dict[str, list[Picture]]:
    """Other loaders demand a class folder, so people put unlabelled pictures in `test/unknown`."""
    folders = {name: {p.parts[0] for p in own if p.parts[1:]} for name, own in splits.items()}
    real = {folder for own in folders.values() if len(own) > 1 for folder in own}
    for name, own in folders.items():
        if real and len(own) == 1 and not own <= real and not _NUMBERED.fullmatch(min(own)):
            splits[name] = [Picture(("/".join(p.parts),), p.entry) for p in splits[name]]
    return splits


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
    own = {int(m[1]): m[0] if m[2] is None else unquote(m[2]) for m in matches if m}
    if len(own) == len(folders) and min(own, default=0) >= 0:
        return dict(zip(folders, own, strict=True)), dict(sorted(own.items()))
    return {folder: label for label, folder in enumerate(folders)}, dict(enumerate(folders))


def natural(parts: tuple[str, ...]) -> list[str | int]:
    pieces = re.split(r"([0-9]+)", "/".join(parts).casefold())
    return [int(piece) if n % 2 else piece for n, piece in enumerate(pieces)]
