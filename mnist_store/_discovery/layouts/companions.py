"""Pictures that lie among those they were made from, as `7_predict.png` beside `7.png`."""

import glob
import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping

from mnist_store._base.advice import Advice, ChoiceError, advice
from mnist_store._base.text import listed
from mnist_store._discovery.layouts.folder_tree import appearance_of
from mnist_store._discovery.picture_sets import PictureSet, Run, pictures_at
from mnist_store._formats.spec import Spec

_STEM_AND_ENDING = re.compile(r"(.+)([-_. ]\d*[A-Za-z][A-Za-z0-9]*)")
_SAMPLED_NAMES = 200
_FEWEST_PAIRS = 3


def check_none(sets: Mapping[str, PictureSet], source: str, spec: Spec) -> None:
    """Refuses those that look unlike their originals. Flipped copies, say, are images too."""
    for split, pictures in sets.items():
        if endings := _unlike_endings(pictures.runs[0]):
            raise ChoiceError(
                f"In {source}, the {split!r} pictures whose names end in {listed(endings)} are "
                "unlike those of the same names without that, and may be masks or results.",
                *_calls(split, pictures, endings, spec),
            )


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0]


def _unlike_endings(run: Run) -> list[str]:
    by_stem = {_stem(name): name for name in run.names[:_SAMPLED_NAMES]}
    originals, companions = defaultdict(list), defaultdict(list)
    for stem, name in by_stem.items():
        match = _STEM_AND_ENDING.fullmatch(stem)
        if match and match[1] in by_stem:
            originals[match[2]].append(by_stem[match[1]])
            companions[match[2]].append(name)
    fewest = max(_FEWEST_PAIRS, len(by_stem) // 8)
    return [
        ending
        for ending, names in companions.items()
        if len(names) >= fewest and _appear_different(run, originals[ending], names)
    ]


def _appear_different(run: Run, originals: list[str], companions: list[str]) -> bool:
    first, second = appearance_of(run.folder, originals), appearance_of(run.folder, companions)
    if first is None or second is None:
        return False
    return first.size != second.size or first.has_few_values != second.has_few_values


def _calls(split: str, pictures: PictureSet, endings: list[str], spec: Spec) -> list[Advice]:
    every = {name: own.images[0] for name, own in spec.splits.items()}

    def as_option(addresses: dict[str, str]) -> object:
        return addresses[split] if list(every) == ["train"] else addresses

    below = f"{glob.escape(pictures.runs[0].base)}**/"
    calls, images = [], {}
    if originals := _glob_of_originals(pictures, below, tuple(endings)):
        images = {"images": as_option(every | {split: originals})}
        calls.append(advice("To leave them out", **images))
    for ending in endings:
        masks = as_option({split: f"{below}*{ending}.*"})
        calls.append(advice("If they are masks", **images, labels=masks))
    return [*calls, advice("If all are images", images=as_option(every))]


def _glob_of_originals(pictures: PictureSet, below: str, endings: tuple[str, ...]) -> str | None:
    """By their suffix or by the last character before it, if that tells them from the others."""
    paths = [path for path in pictures.paths() if not _stem(path).endswith(endings)]
    suffix = posixpath.splitext(paths[0])[1]
    lasts = "".join(sorted({_stem(path)[-1] for path in paths}))
    folders = {run.folder.address: run.folder for run in pictures.runs}
    for pattern in (f"{below}*{suffix}", f"{below}*[0-9].*", f"{below}*[{lasts}].*"):
        if pictures_at(folders, (pattern,)).paths() == paths:
            return pattern
    return None
